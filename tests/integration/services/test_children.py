"""A service copy under `children` executes its own later versions, and the listed copies."""

import errno

import pytest

from asc.store.programs import read_hardened
from policygen.children import analysis
from tests.support.results import policy_of

pytestmark = pytest.mark.slow

REFUSED = (-1, errno.EACCES)
RULES = {
    "none": "",
    "exact": 'allow: [{call: open, path: "$LAB/public"}]',
    "landlock": 'allow: [{call: open, path: "$LAB/public"}]\npaths: landlock',
}


@pytest.mark.parametrize("rules", RULES)
def test_an_empty_list_allows_a_newer_version(deployment, rules):
    program = deployment.package()
    copy = deployment.harden(program, f"children: []\n{RULES[rules]}")
    assert bool(policy_of(copy)["tracer"]) == (rules == "exact")
    with deployment.helper() as serve, deployment.start(copy) as daemon:
        daemon.greeting()
        assert daemon.ask("execve", "/bin/true") == REFUSED
        deployment.package(version=2)
        daemon.send("execve", program)
        serve()
        assert daemon.greeting()[:2] == (str(copy), "2")
        assert daemon.ask("execve", "/bin/true") == REFUSED
        assert daemon.send("execve", program).greeting().version == "2"


@pytest.mark.parametrize("rules", RULES)
def test_the_copies_share_one_analysis_of_a_listed_program(deployment, rules, monkeypatch):
    analysed, analyse = [], analysis.analyse
    monkeypatch.setattr(
        analysis, "analyse", lambda elf, *rest: analysed.append(elf.path) or analyse(elf, *rest)
    )
    helper = deployment.package(name="helper", version=7)
    programs = [deployment.package(name=name) for name in ("first", "second")]
    meta = f"children: [{helper}]\n{RULES[rules]}"
    first, _, helper_copy = (deployment.harden(program, meta) for program in (*programs, helper))
    assert analysed == [helper]
    assert not read_hardened(first).policy.children.includes_itself
    with deployment.start(first) as daemon:
        daemon.greeting()
        assert daemon.ask("execve", programs[0]) == REFUSED
        assert daemon.ask("execve", programs[1]) == REFUSED
        assert daemon.send("execve", helper).greeting()[:2] == (str(helper_copy), "7")
