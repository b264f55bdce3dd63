"""The tracer takes an absolute path for its own name, and the kernel refuses a wrong guess."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.integration.rules.test_paths import (
    RULES,
    TREE,
    assert_same_as_the_kernel,
    names,
    opening,
)
from tests.integration.rules.test_races import RULES as RACE_RULES
from tests.integration.rules.test_races import TREE as RACE_TREE
from tests.support.paths import CHECKOUT
from tests.support.processes import NOBODY
from tests.support.syscall_driver import CWD

pytestmark = pytest.mark.tracer_only("the LSM sees the file that the kernel has found")


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(RULES)


@pytest.fixture(scope="module")
def racers(shared_lab):
    return shared_lab.pair(CHECKOUT / "tests/programs/racer.c", meta=RACE_RULES, name="racer")


@pytest.mark.parametrize("examples", [15, pytest.param(200, marks=pytest.mark.slow)])
def test_an_absolute_path_opens_what_the_kernel_would(ruled, examples):
    paths = st.lists(names, min_size=1, max_size=3).filter(lambda parts: parts.count("..") < 2)

    @settings(max_examples=examples)
    @given(st.lists(st.tuples(paths, opening), min_size=8, max_size=16), st.booleans())
    def check(opens, threads):
        top = str(ruled.lab / "t/rw/1/2/3")
        script = [("openat", CWD, "/".join([top, *parts]), flags, 0o640) for parts, flags in opens]
        assert_same_as_the_kernel(ruled, script, threads)

    check()


@pytest.mark.parametrize(
    ("path", "flags"),
    [
        ("rw/to-secret", os.O_RDONLY),
        ("rw/to-out/secret", os.O_WRONLY | os.O_TRUNC),
        ("rw/dangling", os.O_CREAT),
        ("rw/to-out", os.O_TMPFILE | os.O_RDWR),
    ],
)
def test_an_allowed_spelling_leads_to_no_other_file(ruled, path, flags):
    for hardened, answer in ((False, "ok"), (True, "EACCES")):
        tree = ruled.fresh("t", TREE)
        with ruled.run(hardened) as driver:
            # The first open makes the wrong guess, and the second knows of the link.
            assert [driver.opens(tree / path, flags) for _ in range(2)] == [answer] * 2
    assert [(file.name, file.read_text()) for file in tree.glob("out/[!t]*")] == [("secret",) * 2]


def test_a_spelling_outside_the_rules_is_walked(ruled):
    tree = ruled.fresh("t", TREE)
    with ruled.run() as driver:
        answers = [driver.opens(tree / "out" / path) for path in ("to-rw/file", "none", "secret")]
    assert answers == ["ok", "ENOENT", "EACCES"]


def test_a_guess_keeps_the_kernels_errors(ruled, root):
    tree = ruled.fresh("t", TREE)
    (tree / "rw/sub").chmod(0o700)
    for hardened in (False, True):
        with ruled.run(hardened) as driver:
            assert driver.setuid(NOBODY) == 0
            assert driver.opens(tree / "rw/sub/file") == "EACCES"
            assert driver.opens(tree / "rw/sub/none") == "EACCES"
            assert driver.opens(tree / "rw/file/below") == "ENOTDIR"
            assert driver.opens(tree / "rw/file", os.O_CREAT | os.O_EXCL) == "EEXIST"
            assert driver.opens(tree / "rw/to-out", os.O_NOFOLLOW) == "ELOOP"
            assert driver.opens(tree / "rw/file", os.O_NOATIME) == "EPERM"


@pytest.mark.parametrize("tries", [5_000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["string", "symlink"])
def test_a_thread_never_wins(shared_harness, racers, kind, tries):
    def race(program, tries):
        tree = shared_harness.fresh("t", RACE_TREE)
        command = [program, kind, "open", str(tries), tree / "in/dir/file", "in/dir"]
        with (tree / "out/file").open() as secret:
            options = shared_harness.lab.options(cwd=tree, stderr=subprocess.DEVNULL)
            return tuple(
                map(int, subprocess.check_output(command, stdin=secret, **options).split())
            )

    assert race(racers[0], 10**8)[0] == 1
    wins, successes = race(racers[1], tries)
    assert (wins, successes > 0) == (0, True)
