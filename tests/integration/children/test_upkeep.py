"""Bad lists, upgrades of a child, and the commands that show, learn and seal `children`."""

import json
import shutil

import pytest

from policygen.metapolicy.language import read_meta_policy
from tests.support.paths import ASC
from tests.support.results import assert_one_line, policy_of

OLD = 'int main(void) { puts("old"); }'
NEW = 'int main(void) { printf("new %d\\n", getsid(0) > -2); }'


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("children: /bin/true", "expected a list"),
        ("children: [true]", "must be absolute"),
        ("children: [/proc/self/exe]", "differs for each process"),
        ("children: [/bin/../bin/true]", "can't have `..`"),
        ("children: [/bin/true]\ndeny: [exec]", "no child can ever run"),
        ("children: ['/bin/tr*']", "doesn't exist"),
        ("children: [/bin]", "is no regular file"),
        ("children: [$LAB/text]", "neither a program nor a script"),
        ("children: [$LAB/windows]", "no carriage return"),
        ("children: [$LAB/lost]", "needs no-such-interpreter"),
        ("children: [$LAB/loop]", "without end"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(lab, launchers, text, phrase):
    lab.write("text", "echo\n")
    lab.write("windows", "#!/bin/sh\r\n")
    lab.write("lost", "#!/usr/bin/env no-such-interpreter\n")
    lab.write("loop", f"#!{lab / 'loop'}\n")
    result = lab.asc("install", "--meta", lab.meta(text), "-o", lab / "out", launchers["zone"])
    assert_one_line(result, 1, "meta.yaml:2", phrase)


@pytest.mark.slow
def test_a_child_that_could_never_start_is_refused(lab, launchers):
    library = lab.library("lib.so", "int nothing;")
    protected = lab.harden(
        lab.compile("int flag; int main(int n) { return flag += n; }"), "protect: [flag]"
    )
    for text, phrase in (
        (f"children: [{library}]", "is a library"),
        (f"children: [{protected}]", "has protected variables"),
        ("children: [/bin/true]\ndeny: [open]", "needs openat to start"),
    ):
        result = lab.asc("install", "--meta", lab.meta(text), "-o", lab / "out", launchers["zone"])
        assert_one_line(result, 1, "meta.yaml:2", phrase)


def assert_stale(lab, cause):
    result = lab.asc("status")
    assert result.status != 0
    assert cause in result.out


@pytest.mark.slow
@pytest.mark.parametrize("change", ["program", "library", "symlink", "script"])
def test_an_upgrade_shows_in_the_status_and_a_refresh_cures_it(lab, launchers, change):
    child = lab.use_own_store() / "child"

    def package(source, version):
        if change == "library":
            library = lab.library("lib.so", source.replace("main", "greet"))
            return lab.compile("int main(void) { greet(); }", library, name="child")
        if change == "program":
            return lab.compile(source, name="child")
        program = lab.compile(source, name=version)
        child.unlink(missing_ok=True)
        if change == "symlink":
            return child.symlink_to(program)
        return lab.write("child", f"#!{program}\n").chmod(0o755)

    package(OLD, "first")
    hardened = lab.harden(launchers["zone"], f"children: [{child}]")
    assert lab.check(hardened, child) == "old\nstatus 0\n"
    assert lab.asc("status").status == 0
    package(NEW, "second")
    assert lab.check(hardened, child) == "killed\n"
    assert_stale(lab, "has changed")
    assert "its children gained getsid" in lab.check(ASC, "refresh")
    assert lab.asc("status").status == 0
    assert lab.check(hardened, child) == "new 1\nstatus 0\n"


@pytest.mark.slow
def test_a_child_may_go_and_come_back(lab, launchers):
    child = lab.use_own_store().compile(OLD, name="child")
    hardened = lab.harden(launchers["zone"], f"children: [{child}, /bin/true]")
    child.unlink()
    assert_stale(lab, f"its child {child} has gone")
    result = lab.asc("refresh")
    assert (result.status, lab.asc("status").status) == (0, 0)
    assert "so no child gets its calls" in result.err
    assert f"{child} missing" in lab.check(ASC, "show", hardened)
    assert lab.check(hardened, "true") == "status 0\n"
    lab.compile(NEW, name="child")
    assert_stale(lab, f"its child {child} has changed")
    lab.check(ASC, "refresh")
    assert lab.check(hardened, child) == "new 1\nstatus 0\n"


@pytest.mark.slow
def test_one_refresh_serves_a_parent_and_its_hardened_child(lab, launchers):
    original = lab.use_own_store().compile(OLD)
    child, parent = lab.harden(original), shutil.copy(launchers["zone"], lab / "parent")
    hardened = lab.harden(parent, f"children: [{child}]")
    lab.compile(NEW)
    lab.check(ASC, "refresh")
    assert lab.asc("status").status == 0
    assert lab.check(hardened, child) == "new 1\nstatus 0\n"


@pytest.mark.slow
def test_a_seal_adds_the_list_and_a_packaged_file_gets_it_from_its_first(lab, launchers):
    lab.use_own_store()
    meta, packaged = lab.meta("children: [$LAB/child]"), lab / "packaged"
    options = ("--unsealed", "--store", lab.store.path, "--meta", meta, "-o", packaged)
    assert "apply from its first seal on" in lab.asc("install", *options, launchers["zone"]).err
    hardened, child = lab.harden(launchers["zone"]), lab.compile(NEW, name="child")
    for program in (packaged, hardened):
        assert lab.check(program, "true") == "status 0\n"
        lab.check(ASC, "seal", *["--meta", meta] * (program == hardened), program)
        assert not policy_of(program)["tracer"]
        assert lab.check(program, "true") == "Permission denied\n"
        assert lab.check(program, child) == "new 1\nstatus 0\n"


@pytest.mark.slow
def test_show_export_and_why(lab, launchers, open_socket):
    child = lab.use_own_store().compile(NEW, name="child")
    hardened = lab.harden(launchers["zone"], f"children: [{child}]")
    report = json.loads(lab.check(ASC, "show", "--json", hardened))
    assert [program["path"] for program in report["children"]["programs"]] == [str(child)]
    assert "getsid" in set(report["children"]["syscalls"]) - set(report["syscalls"])
    verdicts = {ability["name"]: ability["verdict"] for ability in report["abilities"]}
    assert (verdicts["internet_sockets"], verdicts["mount"]) == ("no", "no")
    assert not any("way out" in warning for warning in report["warnings"])
    assert f"children:\n  {child}\nallowed to children" in lab.check(ASC, "show", hardened)
    assert "getsid" in lab.check(ASC, "export", "--format", "systemd", hardened)

    lab.check(hardened, open_socket)
    explanation = lab.check(ASC, "why")
    for phrase in (str(open_socket), "not listed under `children`", "meta.yaml:2"):
        assert phrase in explanation
    lab.check(ASC, "learn", "--meta", lab / "meta.yaml", "--from-log")
    assert f'# "{open_socket}",' in (lab / "meta.yaml").read_text()

    source = "#include <sys/socket.h>\nint main(void) { socket(AF_UNIX, SOCK_STREAM, 0); }"
    hardened = lab.harden(launchers["zone"], f"children: [{lab.compile(source)}]")
    report = policy_of(hardened)
    verdicts = {ability["name"]: ability["verdict"] for ability in report["abilities"]}
    assert (verdicts["internet_sockets"], verdicts["unix_sockets"]) == ("no", "indirect")
    assert report["children"]["values"]["socket"] == ["AF_UNIX"]


@pytest.mark.slow
def test_learning_fills_the_list(lab, launchers, open_socket):
    launcher, meta = launchers["zone"], lab / "learned.yaml"

    def learn(*arguments):
        lab.asc("learn", "--meta", meta, "--", launcher, *arguments)
        learned = read_meta_policy(meta)
        assert not [entry for entry in learned.entries if entry.call == "exec"]
        return list(learned.children.paths)

    assert learn("/proc/self/exe", "no-such-program") == []
    assert learn("true") == ["/usr/bin/true"]
    assert learn(open_socket) == ["/usr/bin/true"]
    assert "DECIDE: this program lies in a temporary directory" in meta.read_text()
    assert learn("/proc/self/exe", "false") == ["/usr/bin/true", str(launcher), "/usr/bin/false"]
    lab.check(ASC, "install", "--meta", meta, "-o", lab / "out", launcher)
    assert lab.check(lab / "out", "/proc/self/exe", "false") == "status 1\nstatus 0\n"
    assert lab.check(lab / "out", "id") == "Permission denied\n"


@pytest.mark.slow
def test_learning_sees_the_shell_of_system(lab):
    program = lab.compile('int main(void) { return system("/usr/bin/true; :"); }')
    lab.check(ASC, "learn", "--meta", "learned.yaml", "--", program)
    assert len(read_meta_policy(lab / "learned.yaml").children.paths) == 2
    lab.check(ASC, "install", "--meta", "learned.yaml", program)
    lab.check(lab / "app.asc")
