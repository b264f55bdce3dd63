"""`asc record` writes a trace, and `asc replay` runs a program against it."""

import stat
import struct

import pytest

from tests.integration.tandem.pairs import PATCHES, PROGRAMS, build_both
from tests.support.paths import ASC
from tests.support.requirements import need
from tests.support.results import assert_one_line

SCRIPT = "date +%N; cat input; echo entry >> log; echo $WORD >&2"


@pytest.fixture(scope="module")
def trace(shared_lab):
    shared_lab.write("input", "what it read\n")
    result = shared_lab.asc("record", "-o", "trace", "--", "sh", "-c", SCRIPT, env={"WORD": "word"})
    assert (result.status, result.out.endswith("what it read\n"), result.err) == (0, True, "word\n")
    (shared_lab / "input").unlink()
    return shared_lab / "trace", result


def test_a_replay_shows_the_same_and_does_nothing(shared_lab, trace):
    path, recorded = trace
    assert shared_lab.asc("replay", path, "--", "sh", "-c", SCRIPT, cwd="/") == recorded
    assert (shared_lab / "log").read_text() == "entry\n"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.quick_cases("timer")
@pytest.mark.parametrize("name", ["racing_threads", "timer", "children"])
def test_a_nondeterministic_run_is_replayed(lab, name):
    old, new = build_both(lab, PROGRAMS / f"{name}.c")
    recorded = lab.asc("record", "-o", "trace", "--", old)
    assert recorded.status == 0
    assert lab.asc("replay", "trace", "--", new) == recorded


def test_a_patch_against_a_trace(lab):
    old, new = build_both(lab, PATCHES / "chunks.c")
    assert lab.asc("record", "-o", "trace", "--", old, input="x" * 9999).status == 0
    result = lab.asc("replay", "trace", "--", new)
    assert (result.status, "{resize: read, fd: 0}" in result.err) == (1, True)
    assert lab.asc("replay", "--rules", PATCHES / "chunks.rules", "trace", "--", new).status == 0


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 4]) + content[position:][1:]


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda content: b"", "no trace"),
        (lambda content: b"version: 1\nrules: []\n", "no trace"),
        (lambda content: content[:12] + struct.pack("<I", 2) + content[16:], "format 2"),
        (lambda content: content[:16], "truncated"),
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: content[:-32], "truncated"),
        (lambda content: content[:16] + b"\xff" * 4 + content[20:], "truncated or damaged"),
        (lambda content: flipped(content, len(content) // 2), "damaged"),
        (lambda content: flipped(content, len(content) - 1), "damaged"),
        (lambda content: content + b"more", "damaged"),
    ],
)
def test_a_damaged_trace_runs_nothing(lab, trace, damage, phrase):
    (lab / "trace").write_bytes(damage(trace[0].read_bytes()))
    assert_one_line(lab.asc("replay", "trace", "--", "sh", "-c", SCRIPT), 1, phrase)


def test_a_failed_recording_keeps_the_earlier_trace(lab):
    assert lab.asc("record", "-o", "trace", "--", "true").status == 0
    earlier = (lab / "trace").read_bytes()
    command = ["record", "-o", "trace", "--", "head", "-c", "3000000", "/dev/zero"]
    unknown = lab.compile("int main() { syscall(SYS_keyctl, 0, 0, 0); }")
    assert_one_line(lab.asc(*command[:4], unknown), 1, "keyctl")
    limited = [need("prlimit"), "--fsize=100000", "sh", "-c", 'exec "$@" >/dev/null', "-", ASC]
    assert_one_line(lab.run(*limited, *command), 1, "can't write the trace")
    assert (lab / "trace").read_bytes() == earlier
    assert not list(lab.directory.glob(".asc-*"))
