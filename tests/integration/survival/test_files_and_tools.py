"""A hardened file works with strip, gdb and strace, and keeps the original's metadata."""

import os
import shutil

import pytest

from policygen.elf.file import read_elf
from tests.support.requirements import need
from tests.support.results import KILLED, assert_one_line

FAULTY = """
#include "attacks.h"
__attribute__((noinline)) void misbehave(int attack) { if (attack) injected_mkdir("loot"); }
int main(int count, char **arguments) { misbehave(count > 1); SAY("done"); }
"""
GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]


def assert_still_enforced(lab, original, hardened):
    lab.same(original, hardened)
    assert lab.run(hardened, "attack").status in KILLED
    assert not (lab / "loot").exists()
    lab.check(original, "attack")
    (lab / "loot").rmdir()


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("tool", ["strip", "eu-strip"])
@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static"])
def test_stripping(lab, tool, linking):
    original, hardened = lab.pair(FAULTY, "-g", linking)
    assert read_elf(hardened).section(".debug_info")
    assert lab.run(need(tool), hardened).err == ""
    assert not read_elf(hardened).section(".debug_info")
    assert_still_enforced(lab, original, hardened)


@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_stripping_a_musl_program(lab, linking):
    original, hardened = lab.pair('int main(void) { SAY("done"); }', linking, compiler="musl-gcc")
    lab.check("strip", hardened)
    lab.same(original, hardened)


@pytest.mark.parametrize("split_first", [False, True], ids=["after", "before"])
def test_gdb_with_a_debuglink(lab, split_first):
    def split(path):
        lab.check("objcopy", "--only-keep-debug", path, "app.debug")
        lab.check("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", path)

    need("gdb")
    original = lab.compile(FAULTY, "-g")
    if split_first:
        split(original)
    hardened = lab.harden(original)
    if not split_first:
        split(hardened)
    assert_still_enforced(lab, original, hardened)
    session = lab.check(
        *GDB, "-ex", "break misbehave", "-ex", "run", "-ex", "bt", "-ex", "c", hardened
    )
    assert "misbehave (attack=" in session
    assert "exited normally" in session


def test_strace(lab):
    assert 'write(1, "done\\n"' in lab.run(need("strace"), "-f", lab.pair(FAULTY)[1]).err


def test_a_program_that_needs_the_tracer_says_so_under_gdb(lab):
    need("gdb")
    session = lab.run(*GDB, "-ex", "run", lab.pair(FAULTY, traced=True)[1])
    assert "needs asc's tracer" in session.err
    assert "exited with code 0176" in session.out


def test_origin(lab):
    (lab / "tree/lib").mkdir(parents=True)
    lab.library("tree/lib/libanswer.so", "int answer(void) { return getsid(0) < 0; }")
    flags = ["-Ltree/lib", "-lanswer", "-Wl,-rpath,$ORIGIN/lib"]
    source = "int answer(void); int main(void) { return answer(); }"
    original = lab.compile(source, *flags, name="tree/app")
    (lab / "link").symlink_to(original)

    lab.harden(lab / "link", output=lab / "tree/beside")
    assert lab.warnings == ""
    shutil.move(lab / "tree", lab / "moved")
    lab.check(lab / "moved/beside")
    lab.harden(lab / "moved/app")
    assert "$ORIGIN" in lab.warnings


def test_argv0(lab):
    _, hardened = lab.pair('int main(int count, char **arguments) { printf("%s", arguments[0]); }')
    assert lab.check("anything", executable=hardened) == "anything"


def test_in_place_keeps_the_files_identity_and_undo_restores_it(lab):
    program = lab.compile(FAULTY)
    program.chmod(0o750)
    os.setxattr(program, "user.origin", b"package")
    if os.geteuid() == 0:
        os.chown(program, 12, 34)
    (lab / "symlink").symlink_to(program)
    (lab / "hard link").hardlink_to(program)

    def identity():
        status = program.stat()
        return (
            status.st_mode,
            status.st_uid,
            status.st_gid,
            status.st_mtime_ns,
            os.listxattr(program),
        )

    content, before = program.read_bytes(), identity()
    result = lab.asc("install", "--in-place", "symlink")
    assert (result.status, "hard links" in result.err) == (0, True)
    assert ((lab / "symlink").is_symlink(), identity()) == (True, before)
    assert_still_enforced(lab, lab / "hard link", program)

    assert lab.asc("undo", "symlink").status == 0
    assert (program.read_bytes(), identity()) == (content, before)


def test_undo_refuses_what_it_cannot_restore_exactly(lab):
    _, hardened = lab.pair(FAULTY)
    lab.check("strip", hardened)
    content = hardened.read_bytes()
    assert_one_line(lab.asc("undo", hardened), 1, "strip")
    assert hardened.read_bytes() == content
