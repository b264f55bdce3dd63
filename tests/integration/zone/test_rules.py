"""Rules that the kernel takes need no tracer, even if the program executes, denies or loads.

tests/system/kernel/test_zones.py repeats these tests under ascd.
"""

import errno
import json
import shutil
import signal

import pytest

from asc.store.events import COLLECTOR_NAME
from tests.integration.journal.test_senders import IN_CGROUP, SERVICE
from tests.integration.services.deployment import SOURCE as DAEMON
from tests.integration.services.deployment import Deployment
from tests.integration.zone.ruled import RULES, SOURCE, Ruled
from tests.support.events import listening, waiting
from tests.support.paths import ASC
from tests.support.processes import status_field
from tests.support.results import assert_one_line, policy_of
from tests.system.guest.host import warm_analysis_cache


@pytest.fixture(scope="module")
def shared_ruled(shared_lab):
    return Ruled(shared_lab)


@pytest.fixture
def ruled(shared_ruled):
    shared_ruled.lab.clear_log()
    return shared_ruled


def test_it_executes_denies_and_loads_without_a_tracer(ruled):
    steps = ("read", ruled.public, "read", ruled.secret, "getpgid", "-", "iconv", "UTF-16")
    assert ruled.answers(ruled.original, *steps) == "ok ok ok ok"
    assert ruled.answers(ruled.parent, *steps) == "ok EACCES EACCES ok"
    (denial,) = (event for event in ruled.lab.events() if event["rule"] == "deny")
    assert (denial["call"], denial["action"]) == ("getpgid", "errno")
    assert denial["object"].endswith("/libc.so.6")


def test_injected_code_is_still_killed(ruled):
    assert ruled.answers(ruled.original, "inject", "-") == "ok"
    for chain in ((), ("exec", ruled.child)):
        assert ruled.lab.run(ruled.parent, *chain, "inject", "-").status == -signal.SIGSYS
    assert ruled.logged() == [("site", "getuid")] * 2


def test_a_plain_child_is_bound_and_has_no_way_round(ruled):
    steps = ("run", ruled.plain, "read", ruled.public, "read", ruled.secret, "io_uring", "-")
    assert ruled.answers(ruled.original, *steps) == "ok ok ok"
    assert ruled.answers(ruled.parent, *steps) == "ok EACCES ENOSYS"
    for abi in ("int80", "x32"):
        assert ruled.lab.check(ruled.original, "exec", ruled.plain, abi, "-") == "ok\n"
        assert ruled.lab.run(ruled.parent, "exec", ruled.plain, abi, "-").status == -signal.SIGSYS


def test_hardened_descendants_start_without_a_tracer_or_a_refusal(ruled):
    chain = ("run", ruled.child, "run", ruled.parent, "exec", ruled.child)
    steps = ("read", ruled.public, "clock", "-", "iconv", "UTF-16", "dlopen", "libc.so.6")
    assert ruled.answers(ruled.parent, *chain, *steps) == "ok ok ok ok"
    assert ruled.logged() == []
    assert ruled.answers(ruled.parent, *chain, "read", ruled.secret) == "EACCES"


def test_a_descendant_gets_neither_memory_nor_the_key(ruled):
    store = ruled.lab.store
    steps = ("write", "/proc/self/mem", "read", store.key, "write", store.path / "digests")
    assert ruled.answers(ruled.original, *steps) == "ok ok ok"
    for child in (ruled.plain, ruled.child):
        assert ruled.answers(ruled.parent, "run", child, *steps) == "EACCES EACCES EACCES"


def test_a_descendant_starts_where_code_may_not_be_writable(ruled):
    sandbox = ruled.lab.compile(DAEMON, "-DSANDBOX", "-DVERSION=0", name="sandbox")
    command = (sandbox, ruled.parent, "run", ruled.child, "run", ruled.parent)
    assert ruled.answers(*command, "iconv", "UTF-16", "getpgid", "-") == "ok EACCES"


def test_a_descendant_has_its_own_rules_too(ruled):
    other = ruled.lab.write("public/other", "")
    inner = ruled.harden(
        "inner", RULES.replace("public/**", "public/other").replace("bin/**", "secret")
    )
    steps = ("read", other, "read", ruled.public, "read", ruled.secret)
    assert ruled.answers(inner, *steps) == "ok EACCES ok"
    assert (
        ruled.answers(ruled.harden("outer", RULES, inner), "run", inner, *steps)
        == "ok EACCES EACCES"
    )


@pytest.mark.slow
def test_a_descendant_that_needs_a_tracer_says_so(ruled):
    lab = ruled.lab
    traced = lab.harden(lab.compile(SOURCE, traced=True), output=lab / "bin/traced")
    assert lab.check(traced, "clock", "-") == "ok\n"
    result = lab.run(ruled.harden("above", RULES, traced), "run", traced, "clock", "-")
    assert_one_line(result, 126, "an ancestor has left to the kernel", "needs a tracer")


def test_without_a_list_of_children_it_keeps_the_tracer_that_any_child_may_need(ruled):
    lab = ruled.lab
    meta = "paths: landlock" + RULES.replace("getpgid", "chmod, chown, utimes, xattr")
    parent = lab.harden(ruled.original, meta, output=lab / "bin/unlisted")
    traced = lab.harden(lab.compile(SOURCE, traced=True), output=lab / "bin/traced")
    assert "it has rules, and no list of `children`" in policy_of(parent)["tracer"]
    assert lab.check(parent, "run", traced, "clock", "-", "read", ruled.secret) == "ok\nEACCES\n"


def test_a_chain_of_execs_ends_with_a_message_when_the_filters_are_full(ruled):
    result = ruled.lab.run(ruled.parent, *("read", ruled.secret, "exec", ruled.parent) * 100)
    assert result.status == 126
    assert "leave no room for its own; restart" in result.err
    # Landlock would have stopped at 16 rulesets.
    assert set(result.out.split()) == {"EACCES"}
    assert len(result.out.split()) > 16


def test_a_chroot_stays_within_landlocks_rules(ruled, root):
    steps = ("chroot", ruled.lab.directory, "read", "/public/file", "read", "/secret")
    assert ruled.answers(ruled.original, *steps) == "ok ok ok"
    assert ruled.answers(ruled.parent, *steps) == "ok ok EACCES"
    assert ruled.answers(ruled.parent, "run", ruled.plain, *steps) == "ok ok EACCES"


def test_without_ascd_the_same_file_takes_the_tracer(ruled):
    lab = ruled.lab
    exact = ruled.harden("exact", RULES, paths="exact")
    assert policy_of(exact)["detours"]
    steps = ("read", ruled.secret, "getpgid", "-", "run", ruled.child, "read", ruled.secret)
    assert lab.check(exact, *steps).split() == ["EACCES"] * 3
    assert [rule for rule, _ in ruled.logged()] == ["path", "deny", "path"]
    headlines = [lab.asc("show", each).out.splitlines()[0] for each in (exact, ruled.parent)]
    assert headlines[0].endswith("rules), or with none while ascd runs, in an address zone")
    assert headlines[1].endswith("by the filter and Landlock, in an address zone")
    report = json.loads(lab.asc("status", "--json", exact, ruled.parent).out)
    found = [(each["back_end"], each["landlock"], each["zone"]) for each in report["programs"]]
    assert found == [("tracer", False, False), ("filter", True, True)]


def test_a_services_refusals_reach_the_collector_beside_a_rule_for_connect(ruled, root):
    lab, path = ruled.lab, ruled.lab.store.path / COLLECTOR_NAME
    program = ruled.harden("service", RULES + '  - {call: connect, address: "*:9"}')
    lab.write("cgroup", SERVICE)
    with listening(path) as collector:
        try:
            assert ruled.answers(*IN_CGROUP, program, "connect", "10") == "EACCES"
            result = lab.run(*IN_CGROUP, program, "getpgid", "-", "inject", "-")
        finally:
            path.unlink()
        lines = [datagram.split(b"\n")[1] for datagram in waiting(collector)]
    assert (result.out, result.status) == ("EACCES\n", -signal.SIGSYS)
    assert [json.loads(line)["rule"] for line in lines] == ["deny", "site"]


@pytest.mark.slow
def test_a_service_executes_its_new_versions_without_a_tracer(lab):
    deployment = Deployment(lab.use_own_store())
    meta = """
    children: []
    allow: [{call: open, path: "$LAB/public"}, {call: connect, address: "*:9"}]
    """ + ("" if lab.daemon else "paths: landlock")
    program = deployment.package()
    if lab.daemon:
        warm_analysis_cache(lab, (ASC, "install", "--meta", lab.meta(meta), program))
    copy = deployment.harden(program, meta)
    with deployment.helper() as serve, deployment.start(copy) as daemon:
        daemon.greeting()
        for version in ("2", "3"):
            deployment.package(version=version)
            daemon.send("execve", program)
            serve()
            assert daemon.greeting()[:2] == (str(copy), version)
            assert daemon.send("spawn", program).greeting()[:2] == (str(copy), version)
        assert status_field(daemon.process.pid, "TracerPid") == "0"
        assert lab.events() == []
        assert daemon.ask("open", lab / "public") == (0, 0)
        assert daemon.ask("open", lab / "secret") == (-1, errno.EACCES)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-static"], ["-pie"], ["-no-pie"]], ids="".join)
def test_other_kinds_of_hardened_child_start(ruled, flags):
    lab = ruled.lab
    # A static glibc program may load converters, for which it needs a tracer.
    compiler = "gcc" if flags == ["-no-pie"] else "musl-gcc"
    source = 'int main(void) { printf("%d\\n", clock() >= 0); }'
    original = lab.compile(source, *flags, compiler=compiler)
    child = lab.harden(original, output=lab / "bin/other")
    meta = f"paths: landlock\nchildren: [{child}]" + RULES.replace(
        "getpgid", "chmod, chown, utimes"
    )
    parent = lab.harden(ruled.original, meta, output=lab / "bin/lister")
    assert policy_of(parent)["tracer"] == []
    assert lab.check(parent, "run", child) == "1\n"


@pytest.mark.slow
def test_a_child_with_a_later_seal_starts_and_a_stale_one_is_explained(lab):
    ruled = Ruled(lab)
    library = lab.library("bin/libx.so", "int x(void) { return 1; }")
    original = lab.compile("int x(void); int main(void) { x(); }", library)
    child = lab.harden(original, output=lab / "bin/x")
    parent = ruled.harden("above", RULES, child)
    shutil.move(lab.library("new.so", "int x(void) { return 2; }"), library)
    assert_one_line(lab.run(parent, "run", child), 126, "stale", "asc refresh")
    assert lab.asc("seal", child).status == 0
    assert lab.check(parent, "run", child) == ""
