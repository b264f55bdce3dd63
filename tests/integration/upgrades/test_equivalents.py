"""A stale program may make the calls that a newer libc makes in the place of the older ones."""

import pytest

from tests.integration.upgrades.fake_libc import (
    DENIED,
    RAN,
    UNAVAILABLE,
    install_libc,
    link_program,
)
from tests.integration.upgrades.scenario import LENIENT
from tests.support.results import KILLED, policy_of


@pytest.fixture
def upgraded(lab):
    """Returns a function that hardens with a libc that calls `old`, and tries each of `new`."""
    lab.use_own_store()

    def outcomes(old, *new, meta=""):
        original = link_program(lab, install_libc(lab, old))
        program = lab.harden(original, f"{LENIENT}\n{meta}")
        assert not set(new) & set(policy_of(program)["syscalls"])
        results = []
        for call in new:
            install_libc(lab, call)
            assert lab.run(original).status == RAN
            results.append(lab.run(program).status)
        return results

    return outcomes


@pytest.mark.parametrize(
    ("old", "new"),
    [("newfstatat", "fstat"), ("readlink", "readlinkat"), ("wait4", "waitid"), ("write", "writev")],
)
def test_an_equivalent_comes_with_its_call_alone(upgraded, old, new):
    assert upgraded(old, new, "fchdir") == [RAN, UNAVAILABLE]
    assert upgraded("getpgid", new) == [UNAVAILABLE]


def test_the_older_call_does_not_come_with_the_newer(upgraded):
    assert upgraded("fstat", "newfstatat") == [UNAVAILABLE]


def test_libcs_own_calls_come_with_any_policy(upgraded):
    assert upgraded("getpgid", "futex", "rt_sigprocmask") == [RAN, RAN]


@pytest.mark.parametrize(
    ("new", "meta", "outcomes"),
    [
        ("fstat", "deny: [fstat]", [DENIED]),
        ("fstat", "deny: [fstat]\non_violation: kill", KILLED),
        ("fstat", "deny: [newfstatat]", [UNAVAILABLE]),
        ("futex", "deny: [futex]", [DENIED]),
        ("fstat", "states: [{name: n, moves: [{call: newfstatat, limit: 1}]}]", [UNAVAILABLE]),
    ],
)
def test_an_equivalent_gets_round_no_rule(upgraded, new, meta, outcomes):
    assert upgraded("newfstatat", new, meta=meta)[0] in outcomes
