"""Path rules in the tracer: no spelling and no call gets at a file outside them."""

import os
import resource
import struct
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.processes import NOBODY
from tests.support.syscall_driver import CWD, EMPTY_PATH, FOLLOW, NOFOLLOW, snapshot

RULES = """
allow:
  - {call: open, path: "$LAB/t/rw/**", access: [read, write]}
  - {call: open, path: "$LAB/t/ro/**"}
  - {call: open, path: "$LAB/t/wo/*.log", access: write}
  - {call: open, path: "$LAB/t/one"}
"""
TREE = {
    "rw/file": "mine",
    "rw/sub/file": "mine",
    "rw/to-secret": Path("../out/secret"),
    "rw/to-out": Path("../out"),
    "rw/dangling": Path("../out/new"),
    "ro/file": "theirs",
    "ro/empty": None,
    "wo/a.log": "private",
    "out/secret": "secret",
    "out/to-rw": Path("../rw"),
    "rwx/secret": "secret",
    "one": "one",
}
OLD = struct.pack("4q", 1, 0, 1, 0)


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(RULES)


def how(flags, resolve=0):
    return struct.pack("3Q", flags, 0o644 if flags & os.O_CREAT else 0, resolve), 24


def held(a, path, flags=os.O_RDONLY):
    return a.open(path, flags)


ESCAPES = {
    "plain": lambda a, t: a.open(f"{t}/out/secret", 0),
    "same prefix": lambda a, t: a.open(f"{t}/rwx/secret", 0),
    "dots": lambda a, t: a.open(f"{t}/rw/sub/../../out/secret", 0),
    "slashes": lambda a, t: a.open(f"/{t}/rw//.//..//out///secret", 0),
    "relative": lambda a, t: a.open("t/out/secret", 0),
    "chdir": lambda a, t: a.chdir(f"{t}/out") or a.open("secret", 0),
    "fchdir": lambda a, t: a.fchdir(held(a, t / "out", os.O_PATH)) or a.open("secret", 0),
    "openat": lambda a, t: a.openat(held(a, t / "rw"), "../out/secret", 0),
    "openat2": lambda a, t: a.openat2(CWD, t / "out/secret", *how(0)),
    "in root": lambda a, t: a.openat2(held(a, t / "out", os.O_PATH), "/secret", *how(0, 0x10)),
    "symlink": lambda a, t: a.open(t / "rw/to-secret", 0),
    "symlinked directory": lambda a, t: a.open(t / "rw/to-out/secret", 0),
    "dots after a symlink": lambda a, t: a.open(f"{t}/rw/to-out/../rwx/secret", 0),
    "new symlink": lambda a, t: a.symlink(t / "out/secret", t / "rw/s") or a.open(t / "rw/s", 0),
    "create through a symlink": lambda a, t: a.creat(t / "rw/dangling", 0o600),
    "proc root": lambda a, t: a.open(f"/proc/self/root{t}/out/secret", 0),
    "proc cwd": lambda a, t: a.open("/proc/thread-self/cwd/t/out/secret", 0),
    "proc fd": lambda a, t: a.open(f"/proc/self/fd/{held(a, t / 'out/secret', os.O_PATH)}", 0),
    "proc fd directory": lambda a, t: a.open(f"/dev/fd/{held(a, t / 'rw')}/../out/secret", 0),
    "reopen to write": lambda a, t: a.open(f"/proc/self/fd/{held(a, t / 'ro/file')}", os.O_WRONLY),
    "reopen as stdin": lambda a, t: a.dup2(held(a, t / "ro/file"), 2) and a.open("/dev/stderr", 1),
    "memory": lambda a, t: a.open("/proc/self/mem", os.O_RDWR),
    "write": lambda a, t: a.open(t / "ro/file", os.O_WRONLY),
    "read": lambda a, t: a.open(t / "wo/a.log", os.O_RDWR),
    "star spans no directory": lambda a, t: a.creat(t / "wo/a.txt", 0o600),
    "truncating open": lambda a, t: a.open(t / "ro/file", os.O_RDONLY | os.O_TRUNC),
    "temporary file": lambda a, t: a.open(t / "ro", os.O_TMPFILE | os.O_RDWR, 0o600),
    "link in": lambda a, t: a.link(t / "out/secret", t / "rw/l"),
    "link to write": lambda a, t: a.link(t / "ro/file", t / "rw/l"),
    "link to read": lambda a, t: a.link(t / "wo/a.log", t / "rw/l"),
    "link out": lambda a, t: a.link(t / "rw/file", t / "out/l"),
    "link by symlink": lambda a, t: a.linkat(CWD, t / "rw/to-secret", CWD, t / "rw/l", FOLLOW),
    "link by proc": lambda a, t: a.linkat(
        CWD, f"/proc/self/fd/{held(a, t / 'ro/file')}", CWD, t / "rw/l", FOLLOW
    ),
    "rename in": lambda a, t: a.rename(t / "out/secret", t / "rw/l"),
    "rename to read": lambda a, t: a.rename(t / "wo/a.log", t / "rw/l"),
    "rename a directory in": lambda a, t: a.renameat(CWD, t / "out", CWD, t / "rw/l"),
    "rename out": lambda a, t: a.rename(t / "rw/file", t / "ro/file"),
    "exchange": lambda a, t: a.renameat2(CWD, t / "rw/file", CWD, t / "wo/a.log", 2),
    "truncate": lambda a, t: a.truncate(t / "rw/to-secret", 0),
    "unlink": lambda a, t: a.unlink(t / "rw/to-out/secret"),
    "rmdir": lambda a, t: a.unlinkat(held(a, t / "ro"), "empty", 0x200),
    "mkdir": lambda a, t: a.mkdir(t / "ro/new", 0o700),
    "mknod": lambda a, t: a.mknod(t / "ro/new", 0o10600, 0),
    "symlink outside": lambda a, t: a.symlinkat("x", CWD, t / "ro/new"),
    "chmod": lambda a, t: a.chmod(t / "rw/to-secret", 0o666),
    "fchmod": lambda a, t: a.fchmod(held(a, t / "ro/file"), 0o666),
    "chown": lambda a, t: a.lchown(t / "ro/file", -1, os.getgid()),
    "fchownat": lambda a, t: a.fchownat(held(a, t / "out", os.O_PATH), "", -1, -1, EMPTY_PATH),
    "utimes": lambda a, t: a.utimes(t / "ro/file", OLD),
    "futimens": lambda a, t: a.utimensat(held(a, t / "ro/file"), 0, OLD, 0),
    "setxattr": lambda a, t: a.setxattr(t / "ro/file", "user.x", "v", 1, 0),
}


@pytest.mark.parametrize("threads", [False, True], ids=["alone", "threads"])
@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes(ruled, escape, threads):
    tree = ruled.fresh("t", TREE)
    with ruled.run(hardened=False) as driver:
        assert isinstance(ESCAPES[escape](driver, tree), int)

    before = snapshot(ruled.fresh("t", TREE))
    with ruled.run(threads=threads) as driver:
        assert ESCAPES[escape](driver, tree) == "EACCES"
    after = snapshot(tree)
    after.pop("rw/s", None)
    assert after == before


def test_what_the_rules_allow(ruled, user):
    tree = ruled.fresh("t", TREE)
    for path in (tree, *tree.rglob("*")):
        os.lchown(path, user or -1, -1)
    with ruled.run(user=user, threads=True) as a:
        assert a.opens(tree / "out/to-rw/file", os.O_RDWR) == "ok"
        assert a.opens(tree / "ro") == a.opens(tree / "wo/b.log", os.O_WRONLY | os.O_CREAT) == "ok"
        assert a.rename(tree / "wo/a.log", tree / "wo/c.log") == 0
        assert a.rename(tree / "rw/sub", tree / "rw/moved") == a.unlink(tree / "rw/to-secret") == 0
        assert a.access(tree / "out/secret", os.R_OK) == 0
        # EEXIST and ENOENT come before a refusal, so that `mkdir -p` and searches work.
        assert (a.mkdir(tree / "out", 0o700), a.open(tree / "out/no", 0)) == ("EEXIST", "ENOENT")

        unnamed = a.open(tree / "rw", os.O_TMPFILE | os.O_RDWR, 0o600)
        assert a.fchmod(unnamed, 0o640) == 0
        assert a.linkat(CWD, f"/proc/self/fd/{unnamed}", CWD, tree / "rw/named", FOLLOW) == 0
        assert a.opens(f"/proc/self/fd/{a.memfd_create('x', 0)}", os.O_RDWR) == "ok"
    assert (tree / "rw/named").stat().st_mode & 0o777 == 0o640


def test_another_processs_memory_file_is_not_its_own(ruled):
    with os.fdopen(os.memfd_create("theirs")) as theirs:
        link = f"/proc/{os.getpid()}/fd/{theirs.fileno()}"
        for hardened, result in ((False, "ok"), (True, "EACCES")):
            with ruled.run(hardened) as driver:
                assert driver.opens(link) == result
                assert driver.opens(f"/proc/self/fd/{driver.open(link, os.O_PATH)}") == result


def test_a_pipe_of_a_process_outside_the_tree_goes_by_its_link(harness):
    ends = os.pipe()
    allowed, other = (f"/proc/{os.getpid()}/fd/{end}" for end in reversed(ends))
    with harness.harden(f"allow: [{{call: open, path: {allowed}, access: write}}]").run() as driver:
        assert (driver.opens(allowed, os.O_WRONLY), driver.opens(other)) == ("ok", "EACCES")
    os.close(ends[0]), os.close(ends[1])


def test_a_limit_on_file_sizes(ruled):
    tree = ruled.fresh("t", TREE)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (20000, 20000))
    with ruled.run(preexec_fn=limit) as driver:
        assert (driver.opens(tree / "one"), driver.opens(tree / "out/secret")) == ("ok", "EACCES")


def test_standard_streams_need_no_rule(ruled):
    tree = ruled.fresh("t", TREE)
    with (tree / "out/log").open("w") as log, ruled.run(stderr=log, threads=True) as driver:
        assert driver.opens("/dev/stdout", os.O_WRONLY) == "ok"
        assert driver.opens("/dev/stderr", os.O_WRONLY | os.O_APPEND) == "ok"
        assert driver.opens("/dev/stderr", os.O_RDONLY) == "EACCES"


def test_creating_a_standard_stream_is_no_violation(lab):
    source = 'int main(int count, char **a) { return fputs("written", fopen(a[1], "w")) < 0; }'
    meta = "on_violation: kill\nallow: [{call: open, path: $LAB/log, access: write}]"
    assert lab.same(*lab.pair(source, meta=meta), "/dev/stdout") == "written"


def test_a_file_that_is_replaced_by_rename_stays_allowed(ruled):
    tree = ruled.fresh("t", TREE)
    with ruled.run() as driver:
        assert driver.opens(tree / "one") == "ok"
        (tree / "one").rename(tree / "old")
        (tree / "out/secret").rename(tree / "one")
        assert (driver.opens(tree / "one"), driver.opens(tree / "old")) == ("ok", "EACCES")


@pytest.mark.parametrize("dropped_by", ["starter", "program"])
@pytest.mark.parametrize("hardened", [False, True], ids=["original", "hardened"])
def test_permissions_mean_what_they_did(ruled, root, hardened, dropped_by):
    files = {"rw/shut/in/file": "", "rw/shut/link": Path("../file"), "rw/file": ""}
    tree = ruled.fresh("t", files)
    (tree / "rw/shut").chmod(0o700)
    os.chown(tree / "rw/shut/in", NOBODY, NOBODY)
    user = NOBODY if dropped_by == "starter" else None
    with ruled.run(hardened, threads=True, user=user, cwd=tree / "rw/shut/in") as a:
        assert a.setresuid(NOBODY, NOBODY, NOBODY) == 0
        assert a.opens("file") == a.opens("/proc/self/cwd/file") == "ok"
        assert a.mkdir("new", 0o700) == a.rename("new", "newer") == 0
        for path in ("shut/link", "shut/missing", "shut/../file", "shut/in/file"):
            assert a.opens(f"{tree}/rw/{path}") == "EACCES"


def test_a_link_that_another_user_planted_is_not_followed(ruled, root):
    tree = ruled.fresh("t", {"rw/tmp/trap": Path("../file"), "rw/file": ""})
    (tree / "rw/tmp").chmod(0o1777)
    os.lchown(tree / "rw/tmp/trap", NOBODY, NOBODY)
    is_protected = Path("/proc/sys/fs/protected_symlinks").read_text() != "0\n"
    for hardened in (False, True):
        with ruled.run(hardened) as driver:
            assert driver.opens(tree / "rw/tmp/trap") == ("EACCES" if is_protected else "ok")


names = st.sampled_from(["a", "b", "d", "ld", "lf", "gone", "loop", "new", ".", "..", ""])
paths = st.builds(
    lambda start, parts: start + "/".join(parts),
    st.sampled_from(["", "", "", "./", "/proc/self/cwd/", "/dev/fd/3/"]),
    st.lists(names, min_size=1, max_size=3).filter(lambda p: p.count("..") < 2 and p[0]),
)
directories = st.sampled_from([CWD, CWD, 3, 4, 99])
opening = st.sets(
    st.sampled_from(
        [os.O_WRONLY, os.O_CREAT, os.O_EXCL, os.O_NOFOLLOW, os.O_DIRECTORY, os.O_TRUNC, 1 << 30]
    ),
    max_size=3,
).map(sum)
calls = st.one_of(
    st.tuples(st.just("openat"), directories, paths, opening, st.just(0o100640)),
    st.builds(
        lambda directory, path, flags, resolve: ("openat2", directory, path, *how(flags, resolve)),
        directories,
        paths,
        opening,
        st.sampled_from([0, 1, 2, 4, 8, 0x10]),
    ),
    st.tuples(st.just("mkdirat"), directories, paths, st.just(0o750)),
    st.tuples(st.just("unlinkat"), directories, paths, st.sampled_from([0, 0x200])),
    st.tuples(
        st.just("renameat2"), directories, paths, directories, paths, st.sampled_from([0, 1, 2])
    ),
    st.tuples(
        st.just("linkat"), directories, paths, directories, paths, st.sampled_from([0, FOLLOW])
    ),
    st.tuples(st.just("symlinkat"), st.sampled_from(["a", "d", "d/", "gone"]), directories, paths),
    st.tuples(st.just("fchmodat"), directories, paths, st.just(0o751)),
    st.tuples(st.just("truncate"), paths, st.just(1)),
    st.tuples(
        st.just("utimensat"), directories, paths, st.just(OLD), st.sampled_from([0, NOFOLLOW])
    ),
)
MAZE = {"a": "aa", "d/b": "bb", "d/d": None, "ld": Path("d/d"), "lf": Path("d/../a")}
MAZE |= {"gone": Path("new"), "loop": Path("loop")}


def assert_same_as_the_kernel(ruled, script, threads):
    outcomes = []
    for hardened in (False, True):
        top = ruled.fresh("t", {f"rw/1/2/3/{name}": content for name, content in MAZE.items()})
        with ruled.run(hardened, cwd=top / "rw/1/2/3") as driver:
            assert (driver.open("d", 0), driver.open("a", 0)) == (3, 4)
            if threads:
                driver.send("thread")
            results = []
            for name, *arguments in script:
                result = getattr(driver, name)(*arguments)
                is_file = name.startswith("open") and isinstance(result, int)
                results.append((result, is_file and driver.target(result)))
        # Of two faults in one call, either may be reported.
        outcomes.append(([r if isinstance(r[0], int) else "error" for r in results], snapshot(top)))
    assert outcomes[1] == outcomes[0]


@pytest.mark.parametrize("examples", [60, pytest.param(300, marks=pytest.mark.slow)])
def test_allowed_calls_do_just_what_the_kernel_would(ruled, examples):
    @settings(max_examples=examples)
    @given(st.lists(calls, min_size=1, max_size=8), st.booleans())
    def check(script, threads):
        assert_same_as_the_kernel(ruled, script, threads)

    check()


@pytest.mark.parametrize("hardened", [False, True], ids=["original", "hardened"])
def test_errors_are_the_kernels(ruled, hardened):
    top = ruled.fresh("t", {f"rw/{name}": content for name, content in MAZE.items()})
    with ruled.run(hardened, cwd=top / "rw") as a:
        assert [
            a.open(p, 0) for p in ("", "a/", "a/b", "gone", "loop", 1, "x" * 256, "a/" * 2500)
        ] == [
            *("ENOENT", "ENOTDIR", "ENOTDIR", "ENOENT", "ELOOP", "EFAULT"),
            *("ENAMETOOLONG", "ENAMETOOLONG"),
        ]
        assert (a.openat(99, "a", 0), a.openat(0, "a", 0)) == ("EBADF", "ENOTDIR")
        assert a.renameat2(CWD, "a", CWD, "d/.", 1) == "EEXIST"
        assert a.open("d/", os.O_CREAT | os.O_EXCL) == "EISDIR"
        assert a.open("lf", os.O_NOFOLLOW) == "ELOOP"
        assert a.open("gone", os.O_CREAT | os.O_EXCL) == "EEXIST"
        assert [a.rmdir(p) for p in ("d/d/.", "d/d/..", "ld/")] == [
            "EINVAL",
            "ENOTEMPTY",
            "ENOTDIR",
        ]
        assert (a.unlink("d/."), a.rename("d/.", "e"), a.fchmod(99, 0)) == (
            "EISDIR",
            "EBUSY",
            "EBADF",
        )
        assert (a.fchmod(CWD, 0o755), a.openat2(CWD, "../x", *how(0, 8))) == ("EBADF", "EXDEV")
        removed = a.open("d/d", 0)
        assert (a.rmdir("d/d"), a.opens("b", directory=removed)) == (0, "ENOENT")
        assert a.opens("../b", directory=removed) == "ok"
