"""Under a protected path, only an intact hardened program runs."""

import mmap
import os
import shutil
import signal
from ctypes import sizeof
from pathlib import Path

import pytest

from policygen.elf.file import PT_INTERP, PT_LOAD, Segment, read_elf
from rewriter.format import PREAMBLE_MAGIC
from tests.support.processes import eventually

ENTRY = slice(24, 32)


@pytest.fixture(scope="module")
def programs(shared_lab):
    return shared_lab.pair('int main(void) { SAY("genuine"); }')


@pytest.fixture
def guarded(lab, restart):
    (lab / "safe").mkdir()
    return restart("--protect", lab / "safe")


def put(path, content):
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def outcome(lab, path, **options):
    try:
        result = lab.run(path, **options)
    except PermissionError:
        return "refused"
    return result.out.strip() or result.status


def without_runtime(original, hardened):
    content = bytearray(hardened.read_bytes())
    content[ENTRY] = original.read_bytes()[ENTRY]
    return content


FORGERIES = {
    "the original": lambda original, hardened: original.read_bytes(),
    "its runtime skipped": without_runtime,
    "altered, and its runtime skipped": lambda *both: without_runtime(*both).replace(
        b"genuine", b"altered"
    ),
    "a script": lambda *_: b"#!/bin/sh\necho script\n",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_replaced_file_cant_run(lab, programs, guarded, forgery, user):
    content = FORGERIES[forgery](*programs)
    assert outcome(lab, put(lab / "safe-not", content), user=user) in (
        "genuine",
        "altered",
        "script",
    )
    assert outcome(lab, put(lab / "safe/app", programs[1].read_bytes()), user=user) == "genuine"
    assert outcome(lab, put(lab / "safe/app", content), user=user) == "refused"
    assert [(e["rule"], e["target"]) for e in lab.events()] == [
        ("protected", str(lab / "safe/app"))
    ]


def with_offset(hardened, kind, tail):
    """File offsets are outside the digest, since `strip` changes them."""
    elf = read_elf(hardened)
    content = bytearray(elf.data + bytes(-len(elf.data) % 4096))
    index = [segment.type for segment in elf.segments].index(kind)
    field = elf.header.phoff + index * sizeof(Segment) + Segment.offset.offset
    content[field : field + 8] = len(content).to_bytes(8, "little")
    return content + tail


def test_another_interpreter_cant_be_slipped_in(lab, programs, guarded):
    (lab / "other").symlink_to(interpreter := read_elf(programs[1]).interpreter)
    content = with_offset(programs[1], PT_INTERP, b"./other".ljust(len(interpreter) + 1, b"\0"))
    assert outcome(lab, put(lab / "safe-not", content)) == "genuine"
    assert outcome(lab, put(lab / "safe/app", content)) == "refused"


def test_the_header_cant_be_moved_out_of_the_digest(lab, programs, guarded):
    elf = read_elf(programs[1])
    copy = bytearray(elf.data[: elf.loads[0].filesz])
    copy[40:48], copy[58:64] = bytes(8), bytes(6)
    for index in range(elf.header.phnum):
        field = elf.header.phoff + index * sizeof(Segment) + Segment.offset.offset
        copy[field : field + 8] = bytes(8)
    content = with_offset(programs[1], PT_LOAD, copy)
    content[ENTRY] = programs[0].read_bytes()[ENTRY]
    assert outcome(lab, put(lab / "safe-not", content)) != "refused"
    assert outcome(lab, put(lab / "safe/app", content)) == "refused"


def rewrite(path, content):
    with path.open("r+b") as file:
        file.write(content)


def through_a_mapping(path, content):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = content


def through_another_name(path, content):
    (alias := path.parent.with_name("alias")).hardlink_to(path)
    rewrite(alias, content)


def cut_short(path, content):
    os.truncate(path, content.rindex(PREAMBLE_MAGIC + b"\1"))


@pytest.mark.parametrize("change", [rewrite, through_a_mapping, through_another_name, cut_short])
@pytest.mark.parametrize("is_served", [True, False], ids=["served", "ascd killed"])
def test_a_file_that_is_changed_in_place_cant_run(lab, programs, guarded, change, is_served):
    path = put(lab / "safe/app", programs[1].read_bytes())
    assert outcome(lab, path) == "genuine"
    if not is_served:
        guarded.stop(signal.SIGKILL)
        assert outcome(lab, path) == "genuine"
    change(path, without_runtime(*programs))
    assert outcome(lab, path) == "refused"
    assert outcome(lab, Path(shutil.copy(path, lab / "copy"))) != "refused"


def test_a_link_leads_to_nothing_else(lab, programs, guarded):
    put(lab / "safe/app", programs[1].read_bytes())
    for name, target in (("alias", "app"), ("out", programs[0]), ("directory", programs[0].parent)):
        (lab / "safe" / name).symlink_to(target)
    (lab / "free").symlink_to(programs[0])
    names = ("safe/alias", "safe/out", "safe/directory/app", "./free")
    assert [outcome(lab, name) for name in names] == ["genuine", "refused", "refused", "genuine"]
    # A search that merely passes through such a link is not held against the next directory.
    search = f"{lab / 'safe/directory'}:/usr/bin"
    assert lab.check("/usr/bin/env", "echo", "found", env={"PATH": search}) == "found\n"


def test_new_directories_are_protected_too(lab, programs, guarded):
    (directory := lab / "safe/new/deeper").mkdir(parents=True)
    assert outcome(lab, put(directory / "plain", programs[0].read_bytes())) == "refused"
    put(directory / "app", programs[1].read_bytes())
    eventually(lambda: outcome(lab, directory / "app") == "genuine")


def test_a_restart_without_the_path_frees_it(lab, programs, guarded, restart):
    path = put(lab / "safe/app", programs[0].read_bytes())
    assert (outcome(lab, path), guarded.status()["protected"]) == (
        "refused",
        [f"{lab / 'safe'}/**"],
    )
    assert (restart().status()["protected"], outcome(lab, path)) == ([], "genuine")
