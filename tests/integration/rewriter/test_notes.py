"""Tests that adding a program header keeps every ELF note, at run time and in core dumps."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from asc.store.programs import read_hardened
from policygen.elf.digest import content_digest
from policygen.elf.file import PAGE_SIZE, PF_X, PT_NOTE, ElfFile, read_elf
from rewriter.elf.append import Extension
from tests.integration.survival.test_toolchains import build_go
from tests.support.paths import CHECKOUT
from tests.support.requirements import need

NOTES = CHECKOUT / "tests/programs/notes.c"
PAYLOAD = b"payload\0".hex()
LINKERS = ("bfd", "gold", "lld", "mold")
LAYOUTS = [
    *(f"gcc -fuse-ld={name} {way}" for name in LINKERS for way in ("-pie", "-no-pie", "-static")),
    *(f"gcc -fuse-ld={name} -static-pie" for name in ("bfd", "lld", "mold")),
    "musl-gcc -pie",
    "musl-gcc -pie -Wl,-z,noseparate-code",
    "musl-gcc -static",
]


def build(lab, layout, *flags):
    compiler, *options = layout.split()
    for linker in re.findall(r"-fuse-ld=(\w+)", layout):
        need(f"ld.{linker}")
    return lab.compile(NOTES, *options, *flags, "-Wl,--build-id=sha1", compiler=compiler)


def extended(original):
    """Appends an empty segment instead of the runtime, which avoids the slow analysis."""
    elf = read_elf(original)
    extension, output = Extension(elf), original.with_suffix(".extended")
    content = bytes(8 + extension.moved_headers_size)
    output.write_bytes(extension.apply(content, elf.header.entry - extension.address, 8))
    output.chmod(0o755)
    return output


def notes_in_a_core_dump(program):
    """The kernel dumps only the first page of a program's file."""
    page = ElfFile(program, program.read_bytes()[:PAGE_SIZE])
    notes = (segment for segment in page.segments if segment.type == PT_NOTE)
    return b"".join(page.data[note.offset :][: note.filesz] for note in notes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_notes_and_addresses_stay_and_survive_strip(lab, layout):
    original = build(lab, layout)
    result = extended(original)
    assert PAYLOAD in lab.same(original, result)
    assert notes_in_a_core_dump(result) == notes_in_a_core_dump(original) != b""
    assert lab.check("nm", "--defined-only", result) == lab.check("nm", "--defined-only", original)
    assert lab.run("readelf", "-a", result).err == lab.run("readelf", "-a", original).err

    content, digest = result.read_bytes(), content_digest(read_elf(result))
    tools = ["strip", need("eu-strip")]
    # llvm-strip can't read some static programs, even before they are hardened.
    if shutil.which("llvm-strip") and lab.run("llvm-strip", "-o", "copy", original).status == 0:
        tools.append("llvm-strip")
    for tool in tools:
        result.write_bytes(content)
        lab.check(tool, result)
        assert content_digest(read_elf(result)) == digest, tool
        lab.same(original, result)


@pytest.mark.parametrize("linker", LINKERS)
def test_no_data_becomes_executable(lab, linker):
    def code(program):
        return [(s.vaddr, s.memsz) for s in read_elf(program).loads if s.flags & PF_X]

    original = build(lab, f"gcc -fuse-ld={linker}")
    assert code(extended(original))[:-1] == code(original)


@pytest.mark.parametrize("layout", ["gcc -fuse-ld=lld", "gcc -fuse-ld=lld -no-pie", "musl-gcc"])
@pytest.mark.parametrize(("use", "shown"), [("BY_NAME", "payload"), ("DISTANCE", "settings")])
def test_a_note_that_depends_on_its_address_keeps_it(lab, layout, use, shown):
    original = build(lab, layout, f"-D{use}")
    assert shown in lab.same(original, extended(original))


@pytest.mark.slow
def test_a_go_program_keeps_its_notes(lab):
    original = build_go(lab, "remove.go")
    assert notes_in_a_core_dump(extended(original)) == notes_in_a_core_dump(original) != b""


@pytest.mark.parametrize("layout", ["gcc -fuse-ld=lld", "gcc -fuse-ld=mold -no-pie", "musl-gcc"])
def test_a_hardened_file_can_be_stripped_or_undone(lab, layout):
    original = build(lab, layout)
    hardened = lab.harden(original)
    assert (PAYLOAD in lab.same(original, hardened), lab.warnings) == (True, "")
    assert read_hardened(hardened).original() == original.read_bytes()
    lab.check("strip", hardened)
    lab.same(original, hardened)


def test_an_encrypted_file_keeps_its_notes_and_can_be_undone(lab):
    original = build(lab, "gcc -fuse-ld=lld")
    assert lab.asc("install", "--encrypt", original).status == 0
    assert PAYLOAD in lab.same(original, lab / "app.asc")
    assert lab.asc("undo", "app.asc").status == 0
    assert (lab / "app.asc").read_bytes() == original.read_bytes()


def test_a_real_core_dump_has_the_build_id(lab):
    if not re.fullmatch(r"[^|@/]+", Path("/proc/sys/kernel/core_pattern").read_text()):
        pytest.skip("core dumps don't go to the working directory")
    original, directory = build(lab, "gcc -fuse-ld=lld"), lab.workspace()
    (build_id,) = re.findall(r"Build ID: (\w+)", lab.check("readelf", "-n", original))
    command = ("prlimit", "--core=unlimited", lab.harden(original), "crash")
    assert lab.run(*command, cwd=directory).status == -signal.SIGILL
    (core,) = directory.iterdir()
    assert build_id in lab.check(need("eu-unstrip"), "-n", "--core", core)
