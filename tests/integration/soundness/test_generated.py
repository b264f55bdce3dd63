"""Generated programs keep working, and the check notices when a policy is too tight."""

import re
from dataclasses import replace

import pytest

import asc.install.program
from policygen.policy import Role
from policygen.syscalls.table import NUMBERS
from tests.integration.soundness.check import GeneratedCase, harden, install_options, seed_cases


@pytest.mark.parametrize("seed", seed_cases())
def test_seed(lab, seed):
    GeneratedCase(lab, seed).assert_sound(*install_options())


def faults_with(lab, monkeypatch, change):
    """`change` turns each grant into another, or into None, just before the policy is sealed."""
    seal = asc.install.program.harden

    def harden_changed(elf, policy, *rest):
        objects = tuple(
            replace(item, grants=tuple(filter(None, (change(item, g) for g in item.grants))))
            for item in policy.objects
        )
        return seal(elf, replace(policy, objects=objects), *rest)

    monkeypatch.setattr(asc.install.program, "harden", harden_changed)
    case = GeneratedCase(lab, 0)
    case.compile()
    return list(case.faults(harden(lab, case.original)))


def test_a_missing_call_is_noticed(lab, monkeypatch):
    def change(_, grant):
        return None if grant.number in (None, NUMBERS["exit_group"]) else grant

    assert re.match("the policy lacks .*exit_group", faults_with(lab, monkeypatch, change)[0])


def test_a_missing_site_is_noticed(lab, monkeypatch):
    def change(item, grant):
        return None if item.role == Role.PROGRAM else grant

    assert "asc: denied" in faults_with(lab, monkeypatch, change)[-1]


def test_a_missing_value_is_noticed(lab, monkeypatch):
    def change(item, grant):
        others = (replace(c, values=tuple(v ^ 64 for v in c.values)) for c in grant.constraints)
        return replace(grant, constraints=tuple(others)) if item.role == Role.PROGRAM else grant

    (fault,) = faults_with(lab, monkeypatch, change)
    assert "asc: denied" in fault
