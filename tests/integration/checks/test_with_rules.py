"""Checks beside deep rules, whether the tracer has those or the kernel."""

import pytest

from tests.integration.checks.workdir import INFECT, Workdir, assert_stopped, harden_file_tool, tree
from tests.support.processes import eventually

FILES = {"a": "first file", "b": "the second file", "d/c": "third"}
RULES = """
allow: [{call: open, path: ["$LAB/*/work/*", "$LAB/*/work/spool/*"], access: [read, write]}]
workers: 1
"""


@pytest.fixture(scope="module")
def ruled(shared_lab):
    return harden_file_tool(shared_lab, "ruled", RULES, when="[open, close]", own="timeout: 600")


@pytest.mark.parametrize("threads", [[], ["thread|log"]], ids=["alone", "threads"])
def test_a_refused_change_is_not_undone_and_the_others_are(shared_lab, ruled, threads):
    workdir = Workdir(shared_lab, files=FILES)
    steps = [INFECT, "put|d/c|x", "unlink|d/c", "put|a|x", "rename|b|n"]
    with workdir.ahead(ruled, *threads, *steps) as process:
        assert ((workdir / "d/c").read_text(), (workdir / "a").read_text()) == ("third", "x")
        result = workdir.finish(process)
    assert (result.out, "moved the file" in result.err) == ("", True), result
    (workdir / "log").unlink(missing_ok=True)
    assert tree(workdir.work) == tree(Workdir(shared_lab, files=FILES).work)


def test_a_clean_run_is_the_originals(shared_lab, ruled):
    steps = ["put|spool/mail|fine", "open|0|spool/mail|r", "read|0", "rename|b|n", "say"]
    hardened, plain = Workdir(shared_lab, files=FILES), Workdir(shared_lab, files=FILES)
    assert hardened.run(ruled, *steps) == plain.run(shared_lab / "file_tool", *steps)
    assert tree(hardened.work) == tree(plain.work)
    assert [occasion for occasion, *_ in hardened.seen()] == ["close", "open"]


def test_without_rules(shared_lab):
    file_tool = harden_file_tool(shared_lab, "unruled", "workers: 1", own="timeout: 600")
    workdir = Workdir(shared_lab, files=FILES)
    with workdir.start(file_tool, INFECT, "unlink|a", "say|ack") as process:
        eventually(lambda: not (workdir / "a").exists())
        assert_stopped(workdir.finish(process), "undid 1 change")
    assert (workdir / "a").read_text() == FILES["a"]
