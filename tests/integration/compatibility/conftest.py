"""Runs the commands of the last release, to write the files that this version must open."""

import sys

import pytest

from asc.store.store import Store
from rewriter.native import verifier_path
from tests.support.lab import Lab
from tests.support.on_demand import made_on_demand
from tests.support.paths import CHECKOUT

RELEASE = CHECKOUT / "build/release"


class Release:
    """Runs the last release's commands on a new store, which only they have touched so far."""

    def __init__(self, lab, cache):
        self.lab = lab
        lab.store = Store(lab / "store")
        lab.store.path.mkdir()
        lab.store.facts.symlink_to(cache)

    def __call__(self, *arguments):
        command = (sys.executable, "-m", "asc", *arguments)
        return self.lab.check(*command, env={"PYTHONPATH": str(RELEASE)})

    def harden(self, program, meta=None, *options):
        output = self.lab / f"{program.name}.asc"
        if meta:
            options += ("--meta", self.lab.meta(meta).rename(f"{program}.yaml"))
        self("install", "-o", output, *options, program)
        return output

    def upgrade_asc(self):
        """Upgrades the store to this version, as installing asc's package does."""
        released = self.lab.store.verifier.read_bytes()
        assert released == (RELEASE / "rewriter/bin/asc-verifier").read_bytes()
        result = self.lab.asc("refresh")
        assert result.status == 0, result
        assert self.lab.store.verifier.read_bytes() == verifier_path().read_bytes()


@pytest.fixture
def release(lab):
    made_on_demand(RELEASE, "build/release")
    shared = Lab().store
    shared.prepare()
    shared.facts.mkdir(mode=0o700, exist_ok=True)
    return Release(lab, shared.facts)
