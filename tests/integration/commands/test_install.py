"""`asc install` with bad input, wrong usage and several programs."""

import json
import os
import pty
import shutil

import pytest

from tests.support.paths import ASC
from tests.support.requirements import need
from tests.support.results import assert_one_line

HELLO = 'int main(void) { SAY("hello"); }'


def patched(lab, offset, replacement):
    data = lab.compile(HELLO).read_bytes()
    return data[:offset] + replacement + data[offset + len(replacement) :]


def without_its_library(lab):
    library = lab.library("libgone.so", "int answer;")
    content = lab.compile(
        "extern int answer; int main(void) { return answer; }", library
    ).read_bytes()
    library.unlink()
    return content


BAD_INPUTS = {
    "is a script": lambda lab: b"#!/bin/sh\n",
    "is empty": lambda lab: b"",
    "is not an ELF file": lambda lab: b"MZ" * 99,
    "is truncated": lambda lab: lab.compile(HELLO).read_bytes()[:5000],
    "32-bit": lambda lab: patched(lab, 4, b"\x01"),
    "AArch64": lambda lab: patched(lab, 18, b"\xb7"),
    "entry point": lambda lab: patched(lab, 24, b"\x01" + bytes(7)),
    "is a library": lambda lab: lab.library("lib.so", "int answer;").read_bytes(),
    "object file": lambda lab: lab.compile(HELLO, "-c").read_bytes(),
    "hardened already": lambda lab: lab.pair(HELLO)[1].read_bytes(),
    "libgone.so": without_its_library,
}


def assert_refused(lab, *arguments, phrase):
    directory = lab.workspace()
    assert_one_line(lab.asc("install", *arguments, cwd=directory), 1, phrase)
    assert not any(directory.iterdir())


@pytest.mark.parametrize("phrase", BAD_INPUTS)
def test_bad_input(lab, phrase):
    (lab / "input").write_bytes(BAD_INPUTS[phrase](lab))
    assert_refused(lab, lab / "input", phrase=phrase)


def test_paths_that_are_no_program(lab):
    os.mkfifo(lab / "pipe")
    with (lab / "huge").open("wb") as stream:
        stream.truncate(2 << 30)
    assert_refused(lab, lab.directory, phrase="is a directory")
    assert_refused(lab, lab / "pipe", phrase="not a regular file")
    assert_refused(lab, lab / "new\nline", phrase="No such file")
    assert_refused(lab, lab / "huge", phrase="limit of 1 GiB")
    assert_refused(lab, "/lib/x86_64-linux-gnu/libc.so.6", phrase="is a library")


def test_outputs_that_would_lose_something(lab):
    program = lab.compile(HELLO)
    assert_refused(lab, "-o", program, program, phrase="--in-place")
    assert_refused(lab, "-o", lab.directory, program, phrase="not a regular file")
    assert_refused(lab, "-o", "no/such", program, phrase="no directory")
    assert lab.check(program) == "hello\n"


@pytest.mark.parametrize("target", ["-o /mnt/out /mnt/app", "--in-place /mnt/app"])
def test_a_full_disk(lab, target):
    program = lab.compile(HELLO)
    script = (
        f"cp app /mnt; {ASC} install {target}; s=$?; cmp app /mnt/app && ls -A /mnt >left; exit $s"
    )
    small_disk = [
        "--dev-bind",
        "/",
        "/",
        "--size",
        str(program.stat().st_size + 8192),
        "--tmpfs",
        "/mnt",
    ]
    assert_one_line(lab.run(need("bwrap"), *small_disk, "sh", "-c", script), 1, "No space left")
    assert (lab / "left").read_text() == "app\n"


def test_a_store_that_cannot_be_trusted_is_refused_early(lab):
    (lab / "open").mkdir()
    (lab / "open").chmod(0o777)
    result = lab.asc("install", lab.compile(HELLO), env={"ASC_HOME": str(lab / "open/store")})
    assert_one_line(result, 1, "another user could alter")


@pytest.mark.parametrize(
    "arguments", ["", "-o x a b", "-o x --in-place a", "a/x b/x", "--mode no a"]
)
def test_wrong_usage(lab, arguments):
    assert lab.asc("install", *arguments.split()).status == 2


def test_several_programs_with_one_failure(lab):
    first = lab.compile(HELLO, name="first")
    second = shutil.copy(first, lab / "second")
    result = lab.asc(
        "install", "--json", "--meta", lab.meta("deny: [sync]"), first, "missing", second
    )
    assert result.status == 1
    assert [entry.get("output") for entry in json.loads(result.out)] == [
        "first.asc",
        None,
        "second.asc",
    ]
    assert lab.check(lab / "second.asc") == "hello\n"


def test_progress_appears_on_a_terminal(lab):
    terminal, other_end = pty.openpty()
    command = [ASC.with_name("asc-install"), lab.compile(HELLO)]
    with lab.start(*command, stderr=other_end, env={"TERM": "xterm"}):
        assert b"analysing" in b"".join(iter(lambda: os.read(terminal, 1), b"\n"))
    os.close(terminal)
    os.close(other_end)
