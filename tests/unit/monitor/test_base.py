"""Runs test_base.c under the sanitizers, and reads the JSON that it writes."""

import json
import os
from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

PARTS = ("array", "attachments", "common", "json", "list", "proc_path")


def test_the_containers_and_formatters(lab):
    sources = (CHECKOUT / f"monitor/base/{part}.c" for part in PARTS)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE")
    program = build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options)
    assert [json.loads(line) for line in lab.check(program).splitlines()] == [
        {
            "text": os.fsdecode(b'a"\\\n\xff'),
            "list": [-1, 2**64 - 1, 0.5, None, True, None, {}],
            "bytes": "00ab",
        },
        [],
    ]
