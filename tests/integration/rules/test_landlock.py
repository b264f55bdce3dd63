"""Landlock enforces the path rules that it can express, without a tracer."""

import os
from pathlib import Path

import pytest

from asc.install.templates import TemplateWrittenError
from policygen.errors import AscError
from policygen.syscalls.table import NUMBERS
from tests.support.paths import CHECKOUT
from tests.support.results import KILLED, assert_one_line, policy_of

RULES = """
paths: landlock
deny: [exec, chmod, chown, utimes, xattr]
allow:
  - {call: open, path: "$LAB/t/rw/**", access: [read, write]}
  - {call: open, path: ["$LAB/t/ro/**", "$LAB/t/one"]}
"""
TREE = {"rw/sub/a": "", "rw/out": Path("../secret"), "ro/file": "", "one": "", "secret": ""}
READER = "int main(int count, char **a) { return open(a[1], O_RDONLY) < 0; }"


def test_files_and_subtrees(harness, user):
    harness.fresh("t", TREE)
    harness.harden(RULES)
    for hardened, refused in ((False, "ok"), (True, "EACCES")):
        tree = harness.fresh("t", TREE)
        for path in (tree, *tree.rglob("*")):
            os.lchown(path, user or -1, -1)
        with harness.run(hardened, user=user) as a:
            assert a.opens("t/one") == a.opens("t/ro") == a.opens("t/rw/new", os.O_CREAT) == "ok"
            assert a.rename("t/rw/sub/a", "t/rw/a") == a.rmdir("t/rw/sub") == 0
            assert a.opens("t/secret") == a.opens("t/rw/out") == refused
            assert a.opens("t/ro/file", os.O_WRONLY) == a.opens("t/one", os.O_TRUNC) == refused
            assert (a.link("t/ro/file", "t/rw/link") == 0) != hardened


def test_it_needs_no_tracer_and_the_sigsys_handler_still_logs(lab):
    source = """
    #include "attacks.h"
    int main(int count, char **a) { if (open(a[1], O_RDONLY) < 0) injected_mkdir("loot"); }
    """
    lab.use_own_store().write("ok", "")
    _, hardened = lab.pair(source, meta="paths: landlock\nallow: [{call: open, path: $LAB/ok}]")
    policy = policy_of(hardened)
    assert (policy["tracer"], {rule["enforced_by"] for rule in policy["rules"]}) == (
        [],
        {"landlock"},
    )
    lab.check(hardened, "ok")
    assert lab.run(hardened, "app.c").status in KILLED
    assert [event["rule"] for event in lab.events()] == ["site"]


def test_exec(lab):
    source = "int main(int n, char **a) { execv(a[1], a + 1); return errno; }"
    original, hardened = lab.pair(
        source, meta="paths: landlock\nallow: [{call: exec, path: /bin/true}]"
    )
    assert [lab.run(hardened, f"/bin/{name}").status for name in ("true", "echo")] == [0, 13]
    lab.check(original, "/bin/echo")


def test_threads_that_a_constructor_started_are_never_left_free(lab):
    library = """
    static int ends[2];
    pthread_t thread;
    static void *work(void *unused) {
        read(ends[0], &(char){0}, 1);
        return (void *)(long)open(getenv("SECRET"), O_RDONLY);
    }
    __attribute__((constructor)) static void start(void) {
        pipe(ends), pthread_create(&thread, NULL, work, NULL);
    }
    int wake(void) { void *fd; write(ends[1], "", 1); pthread_join(thread, &fd); return (long)fd; }
    """
    flags = [lab.library("libearly.so", library)]
    meta = "paths: landlock\nallow: [{call: open, path: none}]"
    programs = lab.pair("int wake(void); int main(void) { return wake() < 0; }", *flags, meta=meta)
    statuses = [lab.run(program, env={"SECRET": "app.c"}).status for program in programs]
    assert statuses in ([0, 1], [0, 126])


@pytest.mark.slow_cases("bind")
@pytest.mark.parametrize("rule", ["signals: own", "allow: [{call: bind, address: none}]"])
def test_a_start_fails_where_a_sandbox_hides_landlock(lab, rule):
    launcher = lab.compile(CHECKOUT / "tests/programs/filtered.c", "-lseccomp", name="filtered")
    hiding = (launcher, "refuse", " ".join(name for name in NUMBERS if "landlock" not in name))
    original, hardened = lab.pair(READER, meta=f"paths: landlock\n{rule}")
    lab.check(*hiding, original, "app.c")
    assert_one_line(lab.run(*hiding, hardened, "app.c"), 126, "needs Landlock")


def test_audit_mode_explains_what_landlock_would_refuse(lab):
    meta = "paths: landlock\nallow: [{call: open, path: none}]"
    hardened = lab.use_own_store().harden(lab.compile(READER), meta, audit=True)
    assert lab.run(hardened, "app.c").status == 0
    assert [(event["target"], event["action"]) for event in lab.events()] == [
        (str(lab / "app.c"), "audited")
    ]


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ('allow: [{call: open, path: "$LAB/*.c"}]', "a wildcard"),
        ('allow: [{call: open, path: "$LAB/none/**"}]', "doesn't exist"),
        ("allow: [{call: open, path: $LAB}]", "/**`"),
        ("allow: [{call: open, path: /proc/self/status}]", "each process"),
        ("allow: [{call: open, path: $LAB/app.c, caller: main}]", "callers"),
        ("require: {open: [caller, path]}", "callers"),
        ("allow: [{call: unlink, path: $LAB/app.c}]", "a part of `open`"),
        ("on_violation: kill\nrequire: {open: [path]}", "kill"),
    ],
)
def test_what_it_cannot_express_is_refused(lab, rules, phrase):
    program = lab.compile(READER)
    with pytest.raises(AscError, match=r"meta\.yaml:\d: Landlock can't express") as caught:
        lab.harden(program, f"paths: landlock\n{rules}")
    assert phrase in str(caught.value)
    assert "`paths: exact`" in caught.value.remedy


def test_a_constant_that_it_cannot_express_is_a_hole(lab):
    meta, flag = "paths: landlock\nrequire: {open: [path]}", f'-DFILE_NAME="{lab / "log"}"'
    program = lab.compile('int main(void) { return !fopen(FILE_NAME, "a"); }', flag)
    with pytest.raises(TemplateWrittenError):
        lab.harden(program, meta)
    lab.harden(program, f"{meta}\nallow: [{{call: open, path: $LAB/app.c}}]")
    assert f"{lab / 'log'}, which Landlock can't express" in lab.warnings
    lab.write("log", "")
    lab.check(lab.harden(program, meta))


def test_a_rule_that_a_start_cannot_apply_is_reported(lab):
    meta = 'paths: landlock\nallow: [{call: open, path: ["$LAB/a/b/**", "$LAB/file", "$LAB/link"]}]'
    lab.write("a/b/file", ""), lab.write("file", ""), lab.write("secret/b/file", "")
    (lab / "link").symlink_to("app.c")
    original, hardened = lab.pair(READER, meta=meta)
    for name in ("a/b/file", "file", "link"):
        lab.same(original, hardened, name)

    (lab / "a").rename(lab / "old"), (lab / "file").unlink()
    result = lab.run(hardened, "link")
    assert (result.status, result.err.count("can't be opened, so its Landlock rule")) == (0, 2)

    (lab / "a").symlink_to("secret"), (lab / "file").mkdir()
    lab.check(original, "a/b/file")
    result = lab.run(hardened, "a/b/file")
    assert result.status == 1
    assert f"asc: {lab / 'a/b'} now leads through a symlink" in result.err
    assert f"asc: {lab / 'file'} is now a directory" in result.err


def test_install_warns_of_a_rule_that_can_lapse(lab):
    program = lab.compile(READER)
    for path, count in (("/proc/meminfo", 1), ("/proc/**", 0)):
        lab.harden(program, f'paths: landlock\nallow: [{{call: open, path: "{path}"}}]')
        assert lab.warnings.count("can lapse") == count
