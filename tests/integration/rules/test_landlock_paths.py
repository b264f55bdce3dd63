"""The tracer's tests of paths and races, against Landlock.

Landlock doesn't see the metadata calls, so they are either denied or left to the tracer.
"""

import errno
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.rules import test_races
from tests.integration.rules.test_paths import (
    ESCAPES,
    OLD,
    RULES,
    TREE,
    assert_same_as_the_kernel,
    calls,
)
from tests.support.paths import CHECKOUT
from tests.support.processes import status_field
from tests.support.results import assert_one_line, policy_of
from tests.support.syscall_driver import CWD, Harness, SyscallDriver, snapshot

LANDLOCK = "paths: landlock" + RULES.replace("*.log", "**")
NO_METADATA = "deny: [exec, chmod, chown, utimes, xattr]\n"
RUNNER = "int main(int n, char **a) { execv(a[1], a + 1); }"
# Only a pattern with a star refuses this one.
ESCAPES = {name: way for name, way in ESCAPES.items() if name != "star spans no directory"}


def landlocked(lab, driver, name, meta):
    harness = Harness(lab, driver)
    harness.fresh("t", TREE)
    return harness.harden(meta, output=lab / name)


@pytest.fixture(scope="module")
def alone(shared_lab, driver):
    return landlocked(shared_lab, driver, "alone", NO_METADATA + LANDLOCK)


@pytest.fixture(scope="module")
def with_tracer(shared_lab, driver):
    return landlocked(shared_lab, driver, "with-tracer", LANDLOCK)


@pytest.fixture(params=["alone", "with_tracer"])
def ruled(request):
    return request.getfixturevalue(request.param)


def test_only_the_metadata_calls_need_the_tracer(alone, with_tracer):
    for harness, is_traced in ((alone, False), (with_tracer, True)):
        with harness.run() as driver:
            assert (status_field(driver.getpid(), "TracerPid") != "0") == is_traced
    warnings = "\n".join(policy_of(with_tracer.hardened)["warnings"])
    assert "`deny: [chmod, chown, utimes, xattr]`" in warnings


@pytest.mark.slow_cases("threads")
@pytest.mark.parametrize("threads", [False, True], ids=["one", "threads"])
@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes(ruled, escape, threads):
    """test_paths.py shows that each of these works in the original."""
    before = snapshot(tree := ruled.fresh("t", TREE))
    with ruled.run(threads=threads) as driver:
        # Landlock gives EXDEV if a link or a rename would only give a file further rights.
        assert ESCAPES[escape](driver, tree) in ("EACCES", "EXDEV")
    after = snapshot(tree)
    after.pop("rw/s", None)
    assert after == before


def test_the_tracer_allows_the_metadata_calls_where_the_rules_do(with_tracer):
    tree = with_tracer.fresh("t", TREE)
    with with_tracer.run() as a:
        assert a.chmod(tree / "rw/file", 0o600) == a.utimes(tree / "rw/sub", OLD) == 0
        assert a.fchown(a.open(tree / "wo/a.log", os.O_WRONLY), -1, -1) == 0
    assert (tree / "rw/file").stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_allowed_calls_do_just_what_the_kernel_would(with_tracer):
    @settings(max_examples=200)
    @given(st.lists(calls, min_size=1, max_size=8), st.booleans())
    def check(script, threads):
        assert_same_as_the_kernel(with_tracer, script, threads)

    check()


@pytest.fixture(scope="module")
def racers(shared_harness):
    shared_harness.fresh("t", test_races.TREE)
    meta = f"paths: landlock\n{test_races.RULES}"
    return shared_harness.lab.pair(CHECKOUT / "tests/programs/racer.c", meta=meta)


@pytest.mark.quick_cases("symlink-open-", "string-chmod")
@pytest.mark.parametrize(
    ("kind", "use", "tries"),
    [
        ("string", "open", 100_000),
        ("symlink", "open", 20_000),
        ("string", "chmod", 3_000),
        ("symlink", "chmod", 100_000),
        ("descriptor", "open", 10_000),
        ("descriptor", "fchmod", 10_000),
        ("descriptor", "reopen", 10_000),
        ("directory", "chmod", 10_000),
    ],
)
def test_a_thread_never_wins(shared_harness, racers, kind, use, tries):
    test_races.test_a_thread_never_wins(shared_harness, racers, kind, use, tries)


@pytest.mark.slow
def test_another_process_never_wins_an_open(shared_harness, racers):
    test_races.test_another_process_never_wins_an_open(shared_harness, racers)


def test_a_new_root_is_no_way_out(alone, root):
    tree = alone.fresh("t", TREE)
    for hardened, result in ((False, "ok"), (True, "EACCES")):
        with alone.run(hardened) as driver:
            assert (driver.chroot(tree), driver.opens("/ro/file")) == (0, "ok")
            assert driver.opens("/out/secret") == result


def test_a_plain_child_is_bound_as_well(lab, driver):
    """`deny` doesn't bind a child, so only the guards around Landlock can refuse these."""
    Harness(lab, driver).fresh("t", TREE)
    allowed = f'  - {{call: open, path: "{driver}"}}\n  - {{call: utimes, path: "/**"}}'
    meta = f"deny: [chmod, chown, xattr]\n{LANDLOCK}{allowed}"
    answers = []
    for program in lab.pair(RUNNER, meta=meta):
        with lab.start(program, driver) as process:
            child = SyscallDriver(process)
            assert child.utimes("t/out/secret", OLD) == 0
            answers.append(
                (
                    child.opens("t/out/secret"),
                    child.fchmodat(CWD, "t/out/secret", 0o644),
                    child.io_uring_register(-1, 0, 0, 0) == "ENOSYS",
                )
            )
            process.kill()
    assert answers == [("ok", 0, False), ("EACCES", "EACCES", True)]


def test_a_tracer_explains_a_denied_call_that_landlock_cannot_see(lab):
    source = "int main(int n, char **a) { return chmod(a[1], 0644) ? errno : 0; }"
    meta = f"paths: landlock\n{NO_METADATA}allow: [{{call: open, path: $LAB/app.c}}]"
    original, hardened = lab.pair(source, "-static", meta=meta)
    lab.check(original, "app.c")
    assert_one_line(lab.run(hardened, "app.c"), errno.EACCES, "denied chmod")


def test_a_constant_cannot_be_turned_into_a_link_to_elsewhere(lab):
    source = """
    int main(int count, char **a) {
        if (count > 1) CHECK(unlink(a[1]) == 0 && symlink(a[2], a[1]) == 0);
        return chmod(OWN, 0600) ? errno : 0;
    }"""
    own, secret = lab.write("rw/own", ""), lab.write("secret", "")
    meta = 'paths: landlock\nallow: [{call: open, path: "$LAB/rw/**", access: write}]'
    original, hardened = lab.pair(source, f'-DOWN="{own}"', meta=meta)
    lab.check(hardened)
    assert [lab.run(p, own, secret).status for p in (hardened, original)] == [13, 0]
