"""Real programs work as before, and their files no longer hold their code."""

import re
import shutil
from pathlib import Path

import pytest

from benchmarks.harness.debian import debian_program
from policygen.elf.file import read_elf
from tests.integration.encryption.encrypted_programs import clear_pages, encrypt, leaked_pages
from tests.integration.survival.test_debian_programs import SCRIPTS, SQL, TREE
from tests.support.paths import CHECKOUT
from tests.support.requirements import need
from tests.support.results import policy_of

PROGRAMS = CHECKOUT / "tests/programs"


def assert_hidden(original, encrypted):
    assert leaked_pages(original, original.read_bytes())
    assert leaked_pages(original, encrypted.read_bytes()) <= clear_pages(encrypted)


@pytest.mark.quick_cases("paged-gzip")
@pytest.mark.parametrize("name", ["gzip", "sqlite3", "busybox"])
def test_debians_programs(lab, name, limit):
    (lab / "plain").mkdir()
    original = Path(shutil.copy(debian_program(name), lab / "plain"))
    encrypted = encrypt(lab, original, limit=limit and 8, name=f"hidden/{name}")
    expected, found = (
        lab.run(
            "/bin/sh",
            "-ec",
            TREE + SCRIPTS[name],
            cwd=lab.workspace(),
            env={"PATH": f"{program.parent}:/usr/bin", "SQL": SQL},
        )
        for program in (original, encrypted)
    )
    assert (expected.status, found) == (0, expected)
    assert_hidden(original, encrypted)
    assert not clear_pages(encrypted) | clear_pages(encrypted, "clear_data")

    data = read_elf(original).section(".rodata")
    texts = re.findall(rb"[ -~]{32,}", original.read_bytes()[data.offset :][: data.size])
    content = encrypted.read_bytes()
    assert texts
    assert not [text for text in texts if text in content]


@pytest.mark.slow
def test_threads_and_exceptions(lab, limit):
    original = lab.compile(Path(__file__).with_name("workers.cc"), "-s", compiler="g++")
    encrypted = encrypt(lab, original, limit=limit)
    assert "unlucky 13" in lab.same(original, encrypted)
    assert_hidden(original, encrypted)
    assert policy_of(encrypted)["encryption"]["clear_code"]["bytes"] < 4096


@pytest.mark.quick_cases("whole-gcc--no-pie", "paged-musl-gcc--static")
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-no-pie"),
        ("gcc", "-static"),
        ("gcc", "-static-pie"),
        ("gcc", "-Wl,-z,noseparate-code"),
        ("gcc", "-Wl,-z,max-page-size=0x200000"),
        ("gcc", "-fuse-ld=gold"),
        ("musl-gcc", "-pie"),
        ("musl-gcc", "-static"),
    ],
)
def test_layouts(lab, compiler, flags, limit):
    original = lab.compile(PROGRAMS / "busy.c", flags, compiler=compiler)
    encrypted = encrypt(lab, original, limit=limit and 6)
    assert lab.same(original, encrypted)
    assert_hidden(original, encrypted)


@pytest.mark.slow
def test_go(lab, limit):
    cache = {"GOCACHE": str(lab.store.path.parent / "go"), "CGO_ENABLED": "0"}
    lab.check(need("go"), "build", "-o", lab / "busy", PROGRAMS / "busy.go", env=cache)
    assert lab.same(lab / "busy", encrypt(lab, lab / "busy", limit=limit and 32))


@pytest.mark.quick_cases("paged")
def test_strip_leaves_it_working(shared_lab, wide, encrypted_wide, limit):
    shared_lab.check("strip", "-o", shared_lab / "stripped", encrypted_wide(limit))
    assert shared_lab.same(wide, shared_lab / "stripped", "forking-threads")
