"""Rules on exec, and what binds a child afterwards."""

import shutil
from pathlib import Path

import pytest

from tests.support.syscall_driver import EMPTY_PATH

RUNNER = "int main(int n, char **a) { execv(a[1], a + 1); return errno; }"
EACCES = 13


@pytest.mark.left_to_the_tracer
def test_exec_goes_by_the_file_that_would_run(harness):
    script = '#!/bin/sh\necho "ran $0"\n'
    tree = harness.fresh("t", {"ok/a": script, "no/b": script, "ok/b": Path("../no/b")})
    for path in (tree / "ok/a", tree / "no/b"):
        path.chmod(0o755)
    harness.harden('allow: [{call: exec, path: "$LAB/t/ok/*"}]')
    for path in ("t/no/b", "t/ok/b", "t/ok/../no/b"):
        with harness.run(hardened=False) as original, harness.run() as hardened:
            assert original.execve(path, [path], 0) == f"ran {path}"
            assert hardened.execve(path, [path], 0) == "EACCES"
            assert hardened.execveat(hardened.open(path, 0), "", [path], 0, EMPTY_PATH) == "EACCES"
    with harness.run(threads=True) as driver:
        assert driver.execve("t/ok/a", ["a"], 0) == "ran t/ok/a"


def test_a_memfd_is_no_way_to_run_anything(harness):
    harness.harden("allow: [{call: exec, path: /bin/true}]")
    for hardened, result in ((False, "ran"), (True, "EACCES")):
        with harness.run(hardened) as driver:
            fd = driver.memfd_create("x", 0)
            assert driver.write(fd, "#!/bin/sh\necho ran\n", 19) == 19
            assert driver.execveat(fd, "", ["x"], 0, EMPTY_PATH) == result


@pytest.mark.parametrize(
    ("writable", "name"), [("none", "alias"), ("$LAB/**", "alias"), ("$LAB/links/*", "real")]
)
@pytest.mark.left_to_the_tracer
def test_a_script_keeps_its_links_name_unless_that_could_be_swapped(lab, writable, name):
    lab.write("bin/real", '#!/bin/sh\nbasename "$0"\n').chmod(0o755)
    (lab / "links").mkdir()
    (lab / "links/alias").symlink_to(lab / "bin/real")
    meta = f"""
    allow:
      - {{call: open, path: [$LAB/bin/real, /usr/bin/basename], access: [read, execute]}}
      - {{call: open, path: "{writable}", access: write}}
    """
    programs = lab.pair(RUNNER, meta=meta)
    assert [lab.check(program, "links/alias") for program in programs] == ["alias\n", f"{name}\n"]


def test_plain_children_are_bound_by_path_rules(lab, user):
    lab.write("ok/file", "public\n"), lab.write("secret", "secret\n")
    original, hardened = lab.pair(RUNNER, meta='allow: [{call: open, path: "$LAB/ok/**"}]')
    script = "cat ok/file | cat; (cd ok; cat ../secret); sh -c 'exec cat secret'"
    assert lab.check(original, "/bin/sh", "-c", script, user=user) == "public\nsecret\nsecret\n"
    result = lab.run(hardened, "/bin/sh", "-c", script, user=user)
    # The LSM writes no line of its own.
    refusals = len(lab.events()) if lab.daemon else result.err.count("asc: denied")
    assert (result.out, refusals) == ("public\n", 2)


@pytest.mark.quick_cases("True")
@pytest.mark.parametrize("paths", ["exact", "landlock"])
@pytest.mark.parametrize("parent_has_rules", [False, True])
def test_a_hardened_child_is_bound_by_its_own_rules_too(lab, paths, parent_has_rules):
    for name in ("both", "parent", "child"):
        lab.write(name, f"{name}\n")
    cat = Path(shutil.copy(shutil.which("cat"), lab / "cat"))
    child = lab.harden(
        cat, f"paths: {paths}\nallow: [{{call: open, path: [$LAB/both, $LAB/child]}}]"
    )
    rules = "allow: [{call: open, path: [$LAB/both, $LAB/parent]}]"
    _, parent = lab.pair(RUNNER, meta=rules if parent_has_rules else None)
    expected = "both\n" if parent_has_rules else "both\nchild\n"
    assert lab.run(parent, child, "both", "parent", "child").out == expected


def test_a_thread_that_execs_stays_bound(lab):
    source = """
    static void *run(void *a) { execv(((char **)a)[1], (char **)a + 1); exit(1); }
    int main(int n, char **a) { pthread_create(&(pthread_t){0}, NULL, run, a); pause(); }
    """
    lab.write("ok", "public\n"), lab.write("secret", "secret\n")
    meta = "allow: [{call: open, path: $LAB/ok}, {call: exec, path: /bin/cat}]"
    outputs = [lab.run(p, "/bin/cat", "ok", "secret").out for p in lab.pair(source, meta=meta)]
    assert outputs == ["public\nsecret\n", "public\n"]


@pytest.mark.quick_cases("unprivileged")
def test_libcs_own_files_need_no_rule(lab, user):
    source = """
    #include <grp.h>
    #include <iconv.h>
    #include <locale.h>
    #include <netdb.h>
    #include <pwd.h>
    static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
    static void *churn(void *unused) {
        for (int round = 0; round < 4; round++) {
            static void *volatile blocks[2000];
            for (int i = 0; i < 2000; i++) blocks[i] = malloc(60000);
            for (int i = 0; i < 2000; i++) free(blocks[i]);
        }
        pthread_exit(NULL);
    }
    int main(void) {
        static int numbers[4096];
        pthread_t thread;
        pthread_attr_t attributes;
        gid_t groups[9];
        qsort(numbers, 4096, sizeof *numbers, compare);
        CHECK(pthread_create(&thread, NULL, churn, NULL) == 0 && pthread_join(thread, NULL) == 0);
        CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
        CHECK(setlocale(LC_ALL, "C.UTF-8") && iconv_open("UTF-16", "KOI8-R") != (iconv_t)-1);
        CHECK(getgrouplist("root", 0, groups, &(int){9}) > 0);
        printf("%s %s %d %ld %s\\n", getpwuid(0)->pw_name, localtime(&(time_t){0})->tm_zone,
               !gethostbyname("localhost"), sysconf(_SC_NPROCESSORS_ONLN), strerror(EPERM));
    }"""
    meta = "on_violation: kill\nrequire: {open: [caller, path], exec: [path], network: [address]}"
    lab.same(*lab.pair(source, meta=meta), user=user, env={"TZ": "Europe/Paris"})
