"""What `asc show` says that a program can do. With no libc, each program's calls are exact."""

import pytest

from tests.support.results import policy_of

TEMPLATE = """
#include <sys/socket.h>
#define CALL(number, first, second, third) ({ \\
    long result; \\
    __asm__ volatile("syscall" : "=a"(result) \\
        : "a"((long)(number)), "D"((long)(first)), "S"((long)(second)), "d"((long)(third)) \\
        : "rcx", "r11", "memory"); \\
    result; })
volatile long unknown;
void _start(void) { %s; CALL(SYS_exit_group, 0, 0, 0); }
"""
SOCKETS = {f"{kind}_sockets" for kind in ("internet", "unix", "netlink", "raw", "other")}
OPEN_ANY = "CALL(SYS_open, unknown, unknown, 0)"
EXEC = "CALL(SYS_execve, unknown, 0, 0)"


def abilities(lab, code, meta=None, audit=False, flags=()):
    program = lab.compile(TEMPLATE % code, "-static", "-nostdlib", *flags)
    return {a["name"]: a for a in policy_of(lab.harden(program, meta, audit))["abilities"]}


def with_verdict(found, verdict):
    return {name for name, ability in found.items() if ability["verdict"] == verdict}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("", set()),
        ("CALL(SYS_open, unknown, O_RDONLY | O_CLOEXEC, 0)", {"read_files"}),
        ("CALL(SYS_openat, 0, unknown, O_WRONLY)", {"write_files"}),
        ("CALL(SYS_open, unknown, O_RDONLY | O_TRUNC, 0)", {"read_files", "write_files"}),
        (OPEN_ANY, {"read_files", "write_files"}),
        ("CALL(SYS_openat2, 0, 0, 0)", {"read_files", "write_files"}),
        ("CALL(SYS_rename, 0, 0, 0)", {"write_files", "remove_files"}),
        ("CALL(SYS_socket, AF_UNIX, SOCK_STREAM, 0)", {"unix_sockets"}),
        ("CALL(SYS_socket, AF_INET6, SOCK_DGRAM, 0)", {"internet_sockets"}),
        ("CALL(SYS_socket, AF_INET, SOCK_PACKET, 0)", {"internet_sockets", "raw_sockets"}),
        ("CALL(SYS_socket, AF_VSOCK, SOCK_STREAM, 0)", {"other_sockets"}),
        ("CALL(SYS_socket, unknown, SOCK_STREAM, 0)", SOCKETS),
        ("CALL(SYS_mprotect, 0, 0, PROT_READ | PROT_WRITE)", set()),
        ("CALL(SYS_mmap, 0, 0, unknown ? PROT_EXEC : PROT_READ)", {"executable_memory"}),
        ("CALL(SYS_personality, unknown, 0, 0)", {"executable_memory"}),
        ("CALL(SYS_clone, CLONE_THREAD | CLONE_VM, 0, 0)", set()),
        ("CALL(SYS_clone, CLONE_NEWUSER, 0, 0)", {"fork", "namespaces"}),
        ("CALL(SYS_clone3, 0, 0, 0)", {"fork", "namespaces"}),
        ("CALL(SYS_fcntl, 0, F_SETOWN, 0)", {"signal"}),
        ("CALL(SYS_setfsuid, 0, 0, 0); CALL(SYS_ptrace, 0, 0, 0)", {"change_identity", "trace"}),
    ],
)
def test_calls_and_their_arguments_decide(lab, code, expected):
    found = abilities(lab, code)
    assert with_verdict(found, "yes") == expected
    assert with_verdict(found, "no") == found.keys() - expected


def test_a_librarys_executable_stack(lab):
    library = lab.library("lib.so", "void nothing(void) {}", "-zexecstack")
    _, hardened = lab.pair("void nothing(void); int main(void) { nothing(); }", library)
    assert "executable from the start" in lab.asc("show", hardened).out


def test_an_executable_stack(lab):
    assert with_verdict(abilities(lab, "", flags=["-zexecstack"]), "yes") == {"executable_memory"}


def test_deny_must_cover_every_call_and_be_enforced(lab):
    code = "CALL(SYS_unlink, 0, 0, 0); CALL(SYS_rmdir, 0, 0, 0)"
    remove = abilities(lab, code, "deny: [unlink]")["remove_files"]
    assert (remove["verdict"], remove["calls"]) == ("yes", ["rmdir"])
    remove = abilities(lab, code, "deny: [unlink, rmdir]")["remove_files"]
    assert (remove["verdict"], "refused" in remove["detail"]) == ("no", True)
    found = abilities(lab, code, "deny: [unlink, rmdir]", audit=True)
    assert with_verdict(found, "indirect") == found.keys()


def test_a_site_that_may_make_any_call_leaves_out_only_what_is_denied(lab):
    found = abilities(lab, "CALL(unknown, 0, 0, 0)", "deny: [exec, network]")
    assert with_verdict(found, "no") == {"exec", "bind", "accept"} | SOCKETS - {
        "unix_sockets",
        "other_sockets",
    }
    assert found["mount"]["detail"] == "through a site that may make any call"


def test_deny_does_not_bind_a_program_that_it_executes(lab):
    found = abilities(lab, EXEC, "deny: [network]")
    assert with_verdict(found, "no") == set()
    assert found["internet_sockets"]["detail"] == "through programs that it executes"


def test_plug_ins(lab):
    source = "int main(int count, char **arguments) { return !dlopen(arguments[1], RTLD_NOW); }"
    _, closed = lab.pair(source)
    found = {ability["name"]: ability for ability in policy_of(closed)["abilities"]}
    assert {"exec", "kernel_code", "administer"} <= with_verdict(found, "no")

    _, hardened = lab.pair(source, meta="libraries: any\ndeny: [exec, modules]")
    found = {ability["name"]: ability for ability in policy_of(hardened)["abilities"]}
    assert with_verdict(found, "no") == {"exec"}
    assert "plug-ins" in found["kernel_code"]["detail"]
    assert "was not analysed" in lab.asc("show", "--why", "bpf", hardened).out


def test_rules_limit_what_they_cover(lab):
    code = f"{OPEN_ANY}; CALL(SYS_connect, 0, unknown, 0); CALL(SYS_chroot, 0, 0, 0)"
    rules = 'allow: [{call: open, path: "/in/**"}, {call: open, path: "/out/*", access: write}]'
    found = abilities(lab, code, rules)
    assert with_verdict(found, "limited") == {"read_files", "write_files"}
    assert with_verdict(found, "yes") == {"connect"}
    assert found["read_files"]["detail"] == "only /in/**; what libc needs"
    assert found["write_files"]["detail"] == "only /out/*; what libc needs"
    assert with_verdict(abilities(lab, code, rules, audit=True), "limited") == set()


def test_rules_also_limit_the_calls_that_landlock_does_not_see(lab):
    code = f"{OPEN_ANY}; CALL(SYS_chmod, unknown, 0, 0)"
    found = abilities(lab, code, 'paths: landlock\nallow: [{call: open, path: "$LAB/**"}]')
    assert with_verdict(found, "limited") == {"read_files", "write_files", "change_attributes"}


def test_the_overview_has_a_line_for_each_ability(lab):
    found = abilities(lab, OPEN_ANY)
    lines = [" ".join(line.split()) for line in lab.asc("show", lab / "app.asc").out.splitlines()]
    for ability in found.values():
        assert f"{ability['verdict']} {ability['title']} {ability['detail']}".strip() in lines
