"""Every descendant is held to the calls of the listed programs, and to the parent's `deny`."""

import pytest

from tests.support.results import policy_of

# Makes the call that its argument names, but only by a number that no analysis sees.
UNFORESEEN = """
int main(int count, char **arguments) {
    if (count > 2 && fork())
        return wait(&count) < 0 || count != 0;
    /* This is `mov %edi,%eax; mov %esi,%edi; mov %edx,%esi; xor %edx,%edx; syscall; ret`. */
    char *code = mmap(0, 4096, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < 11; i++)
        code[i] = "\\x76\\x07\\x76\\x08\\x76\\x29\\xce\\x2d\\xf0\\xfa\\x3c"[i] ^ (count ? 0xff : 0);
    int number, first = 0, second = 0;
    sscanf(arguments[1], "%d,%d,%d", &number, &first, &second);
    long result = ((long (*)(int, int, int))code)(number, first, second);
    if (getenv("NEVER_SET"))
        socket(AF_UNIX, SOCK_STREAM, 0), chdir("/");
    return result < 0 ? -result : 0;
}
"""
GETSID, CHDIR, RECVFROM, FCHMODAT2 = "124", "80", "45,-1", "452,-1"
UNIX_SOCKET, INET_SOCKET = "41,1,1", "41,2,1"
X32_GETPID = str(0x40000000 + 39)


@pytest.fixture(scope="module")
def child(shared_lab):
    return shared_lab.compile("#include <sys/socket.h>\n" + UNFORESEEN, name="child")


def test_calls_and_families_outside_the_bound_kill(lab, launcher, child):
    hardened = lab.use_own_store().harden(launcher, f"children: [{child}]\ndeny: [chdir]")
    assert bool(policy_of(hardened)["tracer"]) == (launcher.name == "tracer")
    assert lab.same(launcher, hardened, child, UNIX_SOCKET) == "status 0\n"
    for call in (GETSID, INET_SOCKET, X32_GETPID):
        assert lab.check(launcher, child, call) != "killed\n"
        assert lab.check(hardened, child, call) == "killed\n"
    # A fork of the child is held too.
    assert lab.check(launcher, child, GETSID, "fork") == "status 0\n"
    assert lab.check(hardened, child, GETSID, "fork") == "status 1\n"
    # The parent's `deny` gives EACCES in the place of EFAULT, and a recent call gives ENOSYS.
    assert lab.check(launcher, child, CHDIR) == "status 14\n"
    assert lab.check(hardened, child, CHDIR) == "status 13\n"
    assert lab.check(hardened, child, FCHMODAT2) == "status 38\n"
    if launcher.name == "tracer":
        rules = [event["rule"] for event in lab.events()]
        assert rules == ["child", "child", "abi", "child", "deny"]


@pytest.mark.slow
def test_audit_mode_logs_instead(lab, launchers, child, open_socket):
    hardened = lab.use_own_store().harden(launchers["zone"], f"children: [{child}]", audit=True)
    assert lab.check(hardened, child, GETSID) == "status 0\n"
    assert lab.check(hardened, open_socket) == "the attacker has a socket\nstatus 0\n"
    logged = [(event["rule"], event["call"], event["action"]) for event in lab.events()]
    assert logged == [
        ("child", "getsid", "audited"),
        ("unlisted", "execve", "audited"),
        ("child", "socket", "audited"),
    ]


def test_a_child_gains_nothing_from_calls_that_its_parent_makes_by_number(lab, child):
    source = """
    #include <sys/socket.h>
    int main(int count, char **arguments) {
        long *any = (long *)arguments;
        CHECK(recvfrom(-count, arguments, any[0], any[1], (void *)any[1], (void *)any[0]) < 0);
        execv(arguments[1], arguments + 1);
    }"""
    original, hardened = lab.pair(source, meta=f"children: [{child}]\nsite_checks: critical")
    assert not policy_of(hardened)["tracer"]
    assert "recvfrom" not in policy_of(hardened)["by_number"]
    assert lab.run(original, child, RECVFROM).status == 9
    assert lab.run(hardened, child, RECVFROM).status == -31


@pytest.mark.slow
def test_a_grandchild_is_held_and_must_be_listed(lab, launcher, child, open_socket):
    hardened = lab.harden(launcher, f"children: [/usr/bin/env, {child}]")
    assert "/usr/bin/env can execute other programs" in lab.warnings
    assert lab.same(launcher, hardened, "env", child, UNIX_SOCKET) == "status 0\n"
    assert lab.check(hardened, "env", child, GETSID) == "killed\n"
    assert "socket" in lab.check(launcher, "env", open_socket)
    assert lab.check(hardened, "env", open_socket) == "status 126\n"


@pytest.mark.slow
def test_landlock_checks_the_list_without_a_tracer(lab, launchers, child, open_socket):
    meta = f"children: [/usr/bin/env, {child}]\npaths: landlock"
    hardened = lab.harden(launchers["zone"], meta)
    assert not policy_of(hardened)["tracer"]
    assert lab.check(hardened, "env", child, UNIX_SOCKET) == "status 0\n"
    assert lab.check(hardened, "env", open_socket) == "status 126\n"
    # The loader gets round Landlock's list, but not round the bound.
    through_loader = ("env", "/lib64/ld-linux-x86-64.so.2", open_socket)
    assert "socket" in lab.check(launchers["zone"], *through_loader)
    assert lab.check(hardened, *through_loader) == "killed\n"


@pytest.mark.slow
def test_nested_lists_intersect(lab, launcher, launchers, child, open_socket):
    inner = lab.harden(launchers["zone"], f"children: [{child}]", output=lab / "inner")
    outer = lab.harden(launcher, f"children: [{inner}, {child}, {open_socket}]")
    assert bool(policy_of(outer)["tracer"]) == (launcher.name == "tracer")
    assert lab.check(outer, inner, child, UNIX_SOCKET) == "status 0\nstatus 0\n"
    assert lab.check(outer, child, INET_SOCKET) == "status 0\n"
    assert lab.check(outer, inner, child, INET_SOCKET) == "killed\nstatus 0\n"
    assert lab.check(outer, inner, open_socket) == "Permission denied\nstatus 0\n"

    wide = lab.harden(launchers["zone"], f"children: [{child}, {open_socket}]", output=lab / "wide")
    narrow = lab.harden(launcher, f"children: [{wide}, {child}]")
    assert lab.check(wide, child, INET_SOCKET) == "status 0\n"
    assert lab.check(narrow, wide, child, INET_SOCKET) == "killed\nstatus 0\n"
    assert lab.check(narrow, wide, open_socket) == "Permission denied\nstatus 0\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["static", "stale"])
def test_the_tracer_holds_the_children_of(lab, launchers, child, kind):
    source = launchers["zone"].with_suffix(".c")
    meta = f"children: [{child}]\non_stale: numbers-only"
    library = lab.library("lib.so", "int version = 1;")
    flags = ["-static"] if kind == "static" else ["-Wl,--no-as-needed", library]
    hardened = lab.harden(lab.compile(source, *flags), meta)
    lab.library("lib.so", "int version = 2;")
    assert lab.check(hardened, child, UNIX_SOCKET) == "status 0\n"
    assert lab.check(hardened, child, GETSID) == "killed\n"
    assert lab.check(hardened, "true") == "Permission denied\n"


@pytest.mark.slow
def test_on_violation_kill_covers_the_list_and_the_childrens_denials(lab, launcher, child):
    hardened = lab.harden(launcher, f"children: [{child}]\ndeny: [chdir]\non_violation: kill")
    assert "a child can call chdir" in lab.warnings
    assert lab.check(hardened, child, CHDIR) == "killed\n"
    assert lab.check(launcher, "true") == "status 0\n"
    assert lab.check(hardened, "true") == "killed\n"


@pytest.mark.slow
def test_exec_entries_allow_further_files_under_the_same_bound(lab, launchers, child, open_socket):
    entry = f"allow: [{{call: exec, path: [/usr/bin/true, {open_socket}]}}]"
    hardened = lab.harden(launchers["zone"], f"children: [{child}]\n{entry}")
    assert lab.check(hardened, child, UNIX_SOCKET) == "status 0\n"
    assert lab.check(hardened, "/usr/bin/true") == "status 0\n"
    assert lab.check(hardened, open_socket) == "killed\n"
    assert lab.check(hardened, "/usr/bin/false") == "Permission denied\n"


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["", "require: {exec: [path]}"])
def test_the_shell_of_system_is_no_exception(lab, rule):
    original = lab.compile('int main(void) { return system("true") != 0; }')
    hardened = lab.harden(original, f"children: []\n{rule}")
    assert "it can call system, which fails unless `children` lists /bin/sh" in lab.warnings
    assert (lab.run(original).status, lab.run(hardened).status) == (0, 1)
    assert lab.run(lab.harden(original, f"children: [/bin/sh]\n{rule}")).status == 0
