"""Hardens a program for epoch replay in each mode, and reads the statistics of a run."""

import json
from pathlib import Path

from tests.support.paths import CHECKOUT

PROGRAMS = Path(__file__).with_name("programs")
SAMPLES = CHECKOUT / "samples/epochs"
TOKEN = SAMPLES / "brief_secret.token"
SECRET = f"{{check: secret, file: {TOKEN}, timeout: 600}}"
TAINT = "{check: taint, timeout: 600}"
# "logged" differs from "parallel" only for the taint check, which then always writes its log.
MODES = {"parallel": "workers: 2", "logged": "workers: 2", "sequential": "speculate: false"}


def harden(lab, original, *checks, mode="parallel", more="", **options):
    output = lab.workspace() / original.name
    meta = f"checks: [{', '.join(checks)}]\n{MODES[mode]}\n{more}"
    if mode == "logged":
        meta = meta.replace("check: taint", "check: taint, log: always")
    return lab.harden(original, meta, output=output, **options)


def run_with_statistics(lab, *command, input="", **options):
    """Returns the output, and the statistics of the first process."""
    (path := lab.store.path / "epochs.jsonl").touch()
    with lab.start(*command, **options) as process:
        out, err = process.communicate(input)
    assert (process.returncode, err) == (0, "")
    lines = map(json.loads, path.read_text().splitlines())
    return out, [line for line in lines if line["pid"] == process.pid][-1]
