"""A program and its library, packaged in each distribution's way."""

import json
import shutil
from pathlib import Path

from tests.integration.upgrades.scenario import LIBRARY, PROGRAM
from tests.support.paths import CHECKOUT

_SIGSYS_STATUS = 159


def unpack_source(system, name, version):
    """Version 2's library makes one more call."""
    directory = system / f"/home/user/{name}"
    shutil.copytree(Path(__file__).with_name("sample"), directory)
    for header in ("tests/programs/prelude.h", "samples/sites/attacker.h"):
        shutil.copy(CHECKOUT / header, directory)
    (directory / "sample.c").write_text(PROGRAM)
    (directory / "version.c").write_text(
        LIBRARY % ("getsid(0) >= 0" if version > 1 else "1", version)
    )
    for file in ("debian/changelog", "sample.spec", "PKGBUILD"):
        (directory / file).write_text(
            (directory / file).read_text().replace("@VERSION@", str(version))
        )
    system.check("chown -R user: /home/user")


def states(system):
    programs = json.loads(system.run("asc status --json", as_user=True).out)["programs"]
    return {program["file"]: program["state"] for program in programs}


def assert_enforced(system, version):
    assert system.check("sample", as_user=True) == f"version {version}"
    stray = system.run("sample own-call-elsewhere; exit", as_user=True)
    assert stray.status == _SIGSYS_STATUS
    assert "asc: denied getppid" in stray.err
    assert states(system)["/usr/bin/sample"] == "current"
    assert json.loads(system.check("asc show --json /usr/bin/sample"))["denied"]


def assert_by_numbers(system, version):
    assert system.check("sample own-call-elsewhere", as_user=True) == "1"
    assert system.check("sample foreign-call loot", as_user=True) == "Function not implemented"
    assert system.check("sample", as_user=True) == f"version {version}"
    assert "numbers-only" in system.check("asc log", as_user=True)
