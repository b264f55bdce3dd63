"""`asc status` and `asc refresh` on programs that the user isn't permitted to see."""

import json
import os
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from asc.commands import status
from asc.install.refresh import refresh
from asc.store.registry import Record, Registry
from asc.store.store import Store
from tests.support.processes import NOBODY


@contextmanager
def closed(path, owned_directory):
    """Runs the block as an unprivileged user who has no access to `path`."""
    user, mode = os.geteuid(), path.stat().st_mode
    if user == 0:
        for owned in (owned_directory, *owned_directory.rglob("*")):
            os.chown(owned, NOBODY, NOBODY)
    path.chmod(0)
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
        path.chmod(mode)


@pytest.fixture
def store(lab, monkeypatch):
    monkeypatch.setenv("ASC_HOME", str(lab / "store"))
    store = Store(lab / "store")
    store.prepare()
    return store


@pytest.fixture
def program(lab, store):
    path = lab.write("private/bin/app", "")
    Registry(store).save(Record(path, "table"))
    return path


def run_status(*arguments):
    result = CliRunner().invoke(status.command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 1
    return result.stdout


@pytest.mark.parametrize(("part", "verb"), [("private", "enter"), ("private/bin/app", "read")])
def test_an_unreachable_program_is_unknown_and_not_missing(lab, store, program, part, verb):
    cause = f"you have no permission to {verb} {lab / part}"
    with closed(lab / part, store.path):
        for files in ([], [program]):
            (entry,) = json.loads(run_status("--json", *files))["programs"]
            assert (entry["state"], entry["cause"], entry["drift"]) == ("unknown", cause, [])
        assert f"{program}\n  can't check it, since {cause};" in run_status()


def test_a_deleted_program_is_missing(program):
    program.unlink()
    assert json.loads(run_status("--json"))["programs"][0]["state"] == "missing"


def test_refresh_does_not_forget_an_unreachable_program(lab, store, program, monkeypatch):
    # The unprivileged user may be unable to read the helper programs in the checkout.
    keys = store.prepare()
    monkeypatch.setattr(Store, "populate", lambda _: keys)
    with closed(lab / "private", store.path):
        (report,) = refresh(store, [], [], forgets=True)
    assert f"no permission to enter {lab / 'private'}" in report.error.cause
    assert list(Registry(store).records()) == [program]
