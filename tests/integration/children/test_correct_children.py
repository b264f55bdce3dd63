"""A listed child works as it does under the original."""

import shutil

import pytest

from tests.support.requirements import need
from tests.support.results import policy_of

pytestmark = pytest.mark.slow

HELLO = 'int main(void) { printf("hello %d\\n", getsid(0) > -2); }'
AGAIN = """
int main(int count, char **arguments) {
    printf("%d\\n", count);
    fflush(stdout);
    if (count > 1)
        return execv(arguments[1], arguments + 1), errno;
}
"""


@pytest.mark.parametrize("kind", ["dynamic", "static", "musl", "plugin"])
def test_a_program(lab, launcher, kind):
    if kind == "plugin":
        library = lab.library("plugin.so", HELLO.replace("main", "greet"))
        source = f'int main(void) {{ ((int (*)())dlsym(dlopen("{library}", 2), "greet"))(); }}'
        child = lab.compile(source)
    else:
        flags = ["-static"] * (kind == "static")
        child = lab.compile(HELLO, *flags, compiler="musl-gcc" if kind == "musl" else "gcc")
    hardened = lab.harden(launcher, f"children: [{child}]")
    assert lab.same(launcher, hardened, child) == "hello 1\nstatus 0\n"
    assert not policy_of(hardened)["children"]["open"]


def test_debians_tools_by_any_spelling(lab, launcher):
    tools = ("/bin/gzip", "/usr/bin/id", "/usr/bin/iconv", "/bin/ls")
    hardened = lab.harden(launcher, f"children: [{', '.join(tools)}]")
    lab.write("text", "text\n")
    for command in ("gzip -c text", "id", "iconv -t UTF-16 text", "/usr/../bin/ls -l text"):
        assert lab.same(launcher, hardened, *command.split()).endswith("status 0\n")
    assert lab.same(launcher, hardened, "no-such-program") == "No such file or directory\n"


@pytest.mark.parametrize("line", ["/bin/sh -e", "/usr/bin/env sh", "/usr/bin/env -S A=b sh -e"])
def test_a_script_brings_its_interpreter(lab, launchers, line):
    script = lab.write("script", f"#!{line}\necho hello\n")
    script.chmod(0o755)
    hardened = lab.harden(
        launchers["zone"],
        "children: [$LAB/script]\nrequire: {open: [path]}\nallow: [{call: open, path: none}]",
    )
    assert lab.same(launchers["zone"], hardened, script) == "hello\nstatus 0\n"
    programs = policy_of(hardened)["children"]["programs"]
    assert {program["interpreter_of"] for program in programs} == {None, str(script)}


def test_an_open_child_is_announced_and_still_denied(lab, launcher):
    child = lab.compile("int main(int n, char **a) { return syscall(atoi(a[1]), 0) < 0; }")
    hardened = lab.harden(launcher, f"children: [{child}]\ndeny: [getpgid]")
    assert f"its child {child} is open" in lab.warnings
    assert lab.same(launcher, hardened, child, "124") == "status 0\n"
    assert lab.check(launcher, child, "121") == "status 0\n"
    assert lab.check(hardened, child, "121") == "status 1\n"
    assert lab.check(hardened, "true") == "Permission denied\n"


@pytest.mark.parametrize("paths", ["exact", "landlock"])
def test_open_rules_let_a_child_load_its_libraries(lab, launchers, paths):
    library = lab.library("lib.so", HELLO.replace("main", "greet"))
    child = lab.compile("int main(void) { greet(); }", library)
    meta = f"children: [{child}]\npaths: {paths}\nallow: [{{call: open, path: /etc/hostname}}]"
    hardened = lab.harden(launchers["zone"], meta)
    assert lab.same(launchers["zone"], hardened, child) == "hello 1\nstatus 0\n"


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("child_has_zone", [False, True])
def test_a_hardened_child(lab, launcher, order, child_has_zone):
    original, child = lab.compile(AGAIN if child_has_zone else HELLO), lab / "child"
    shutil.copy(original, child)
    meta = "children: []" if child_has_zone else None
    if order == "before":
        child.unlink()
        lab.harden(original, meta, output=child)
    hardened = lab.harden(launcher, f"children: [{child}]")
    if order == "after":
        child.unlink()
        lab.harden(original, meta, output=child)
    assert lab.check(hardened, child) == lab.check(launcher, original)


def test_a_hardened_child_that_needs_a_tracer_gets_its_parents(lab, launchers):
    child = lab.harden(lab.compile(HELLO), "allow: [{call: open, path: /etc/hostname}]")
    hardened = lab.harden(launchers["zone"], f"children: [{child}]")
    assert f"its child {child} needs a tracer" in policy_of(hardened)["tracer"]
    assert "ptrace" not in policy_of(hardened)["children"]["syscalls"]
    assert lab.check(hardened, child) == "hello 1\nstatus 0\n"


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("rule", ["", "require: {exec: [path]}"])
def test_an_empty_list_stands_for_the_program_itself(lab, traced, rule):
    original = lab.compile(AGAIN, traced=traced)
    hardened = lab.harden(original, f"children: []\n{rule}")
    assert bool(policy_of(hardened)["tracer"]) == bool(traced or rule)
    assert lab.check(hardened, hardened, "/proc/self/exe", "./app.asc") == "4\n3\n2\n1\n"
    assert lab.run(original, "/bin/true").status == 0
    assert lab.run(hardened, "/bin/true").status == 13


def test_another_list_includes_the_program_only_if_it_says_so(lab):
    original = lab.compile(AGAIN)
    hardened = lab.harden(original, "children: [/bin/true]")
    assert lab.run(hardened, hardened).status == 13
    lab.harden(original, f"children: [/bin/true, {hardened}]")
    assert not policy_of(hardened)["tracer"]
    assert lab.check(hardened, hardened, "/bin/true") == "3\n2\n"


def test_a_go_program_as_parent_and_as_child(lab):
    source = lab.write(
        "main.go",
        """package main
        import ("fmt"; "os"; "os/exec")
        func main() {
            if len(os.Args) == 1 { fmt.Print("hello"); return }
            output, failure := exec.Command(os.Args[1]).Output()
            fmt.Println(string(output), failure)
        }""",
    )
    lab.check(need("go"), "build", "-o", "app", source, env={"GOCACHE": str(lab / "cache")})
    hardened = lab.harden(lab / "app", "children: [$LAB/app]")
    assert lab.same(lab / "app", hardened, lab / "app") == "hello <nil>\n"
    assert "permission denied" in lab.check(hardened, "/bin/true")
