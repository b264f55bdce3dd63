"""Checks beside deep rules, whether the tracer has those or the kernel."""

import pytest

from tests.integration.checks.office import INFECT, Office, assert_stopped, harden_clerk, tree
from tests.support.processes import eventually

FILES = {"a": "first file", "b": "the second file", "d/c": "third"}
RULES = """
allow: [{call: open, path: ["$LAB/*/work/*", "$LAB/*/work/spool/*"], access: [read, write]}]
workers: 1
"""


@pytest.fixture(scope="module")
def ruled(shared_lab):
    return harden_clerk(shared_lab, "ruled", RULES, when="[open, close]", own="timeout: 600")


@pytest.mark.parametrize("threads", [[], ["thread|log"]], ids=["alone", "threads"])
def test_a_refused_change_is_not_undone_and_the_others_are(shared_lab, ruled, threads):
    office = Office(shared_lab, files=FILES)
    steps = [INFECT, "put|d/c|x", "unlink|d/c", "put|a|x", "rename|b|n"]
    with office.ahead(ruled, *threads, *steps) as process:
        assert ((office / "d/c").read_text(), (office / "a").read_text()) == ("third", "x")
        result = office.finish(process)
    assert (result.out, "moved the file" in result.err) == ("", True), result
    (office / "log").unlink(missing_ok=True)
    assert tree(office.work) == tree(Office(shared_lab, files=FILES).work)


def test_a_clean_run_is_the_originals(shared_lab, ruled):
    steps = ["put|spool/mail|fine", "open|0|spool/mail|r", "read|0", "rename|b|n", "say"]
    hardened, plain = Office(shared_lab, files=FILES), Office(shared_lab, files=FILES)
    assert hardened.run(ruled, *steps) == plain.run(shared_lab / "clerk", *steps)
    assert tree(hardened.work) == tree(plain.work)
    assert [occasion for occasion, *_ in hardened.seen()] == ["close", "open"]


def test_without_rules(shared_lab):
    clerk = harden_clerk(shared_lab, "unruled", "workers: 1", own="timeout: 600")
    office = Office(shared_lab, files=FILES)
    with office.start(clerk, INFECT, "unlink|a", "say|ack") as process:
        eventually(lambda: not (office / "a").exists())
        assert_stopped(office.finish(process), "undid 1 change")
    assert (office / "a").read_text() == FILES["a"]
