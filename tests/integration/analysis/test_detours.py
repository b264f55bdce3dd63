"""Which programs do without the tracer, which sites get a detour, and what the user is told."""

import json
from pathlib import Path

import pytest

from asc.store.programs import read_hardened
from policygen.elf.file import PT_INTERP, read_elf
from policygen.policy import Role
from rewriter.format import Flag
from rewriter.table.seal import header_of
from tests.support.paths import ASC
from tests.support.results import policy_of

EXEC = "execv(a[1], a + 1);"
SPAWN = "system(a[1]);"
UNLINK = "unlink(a[1]);"
LATE = '((void (*)(void))dlsym(dlopen("liblate.so", RTLD_NOW), "late"))();'
DENY = "deny: [unlink]"


def harden(lab, body, *flags, meta=None, late="RAW_CALL(SYS_getppid, 0, 0);", **options):
    if LATE in body:
        code, *own_flags = [late] if isinstance(late, str) else late
        lab.library("liblate.so", f"void late(void) {{ {code} }}", *own_flags)
        flags += (f"-Wl,-rpath,{lab.directory}",)
    source = f'int main(int n, char **a) {{ if (n > 1) {{ {body} }} SAY("ran"); }}'
    return lab.harden(lab.compile(source, *flags, **options), meta)


def flags_of(hardened):
    flags = Flag(header_of(read_hardened(hardened).own_table).flags)
    return flags & (Flag.TRACER | Flag.DETOURS | Flag.ZONE)


def detoured_calls(report):
    """Returns the calls whose sites have a detour, apart from the loader's mmap."""
    sites = {(d["object"], d["site"]) for d in report["detours"] if d["kind"] != "at_loader_site"}
    return {site["call"] for site in report["sites"] if (site["object"], site["address"]) in sites}


def steers_libraries(report):
    return any(detour["kind"] == "at_loader_site" for detour in report["detours"])


def test_a_program_that_needs_no_tracer_anyway_gets_nothing(lab):
    hardened = harden(lab, UNLINK, meta=f"{DENY}\non_violation: kill")
    report = policy_of(hardened)
    assert (report["tracer"], report["zone"], report["detours"]) == ([], False, [])
    assert not flags_of(hardened)


@pytest.mark.quick_cases("plain")
@pytest.mark.parametrize(
    "flags", ["-pie", "-no-pie", "-zexecstack"], ids=["plain", "fixed", "stack"]
)
def test_exec_gets_a_zone(lab, flags):
    hardened = harden(lab, SPAWN, flags)
    report = policy_of(hardened)
    assert (report["tracer"], report["zone"], steers_libraries(report)) == ([], True, True)
    new_tasks = {"clone", "clone3", "fork", "vfork"} & set(report["syscalls"])
    assert new_tasks
    assert detoured_calls(report) - {"rt_sigaction"} == new_tasks
    # A helper that admits it knows nothing of detours.
    assert flags_of(hardened) == Flag.TRACER | Flag.DETOURS | Flag.ZONE
    assert read_elf(hardened).interpreter == read_elf(lab / "app").interpreter
    assert "by the filter alone, in an address zone\n" in lab.check(ASC, "show", hardened)
    (status,) = json.loads(lab.check(ASC, "status", "--json", hardened))["programs"]
    assert (status["back_end"], status["tracer"], status["zone"]) == ("filter", [], True)


def test_a_denied_call_gets_a_detour_even_in_the_programs_own_code(lab):
    own = '__asm__ volatile("mov $87, %%eax; syscall" ::: "rax", "rcx", "r11");'
    hardened = harden(lab, UNLINK + own, meta=DENY)
    report = policy_of(hardened)
    assert (report["tracer"], report["zone"], steers_libraries(report)) == ([], False, False)
    assert detoured_calls(report) - {"rt_sigaction"} == {"unlink"}
    assert {Path(detour["object"]).name for detour in report["detours"]} == {"app", "libc.so.6"}
    assert flags_of(hardened) == Flag.TRACER | Flag.DETOURS


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ("prctl(PR_SET_NAME, a[1]);", set()),
        ("prctl(n, a[1]);", {"prctl"}),
        ("syscall(SYS_seccomp, 1, 0, a[1]);", {"seccomp"}),
    ],
    ids=["another option", "any option", "seccomp"],
)
@pytest.mark.quick_cases("any")
def test_a_sigsys_handler_and_a_filter_of_its_own_are_watched(lab, body, calls):
    report = policy_of(harden(lab, f"signal(SIGSYS, exit); {body}"))
    assert (report["tracer"], detoured_calls(report)) == ([], {"rt_sigaction", *calls})


def test_a_late_library_has_a_footprint(lab):
    hardened = harden(lab, LATE)
    report = policy_of(hardened)
    assert (report["tracer"], report["zone"], steers_libraries(report)) == ([], False, True)
    late = [item for item in read_hardened(hardened).policy.objects if item.role == Role.LATE]
    assert "liblate.so" in {item.path.name for item in late}
    for item in late:
        address, size, detours = item.footprint
        assert (address, size % 4096, detours) == (0, 0, ())
        assert 0 <= size - read_elf(item.path).end < 4096


OBSTACLES = {
    "its own code makes system calls, at app+": (EXEC + "RAW_CALL(SYS_getpid, 0, 0);", (), {}),
    "there is no room for a detour at app+": (
        '__asm__ volatile("mov $87, %%eax; jmp 1f; 1: syscall" ::: "rax", "rcx", "r11");',
        (),
        {"meta": DENY},
    ),
    "it is linked statically": (EXEC, ["-static"], {"compiler": "musl-gcc"}),
    "its loader is not glibc's": (EXEC, (), {"compiler": "musl-gcc"}),
    "it has path, address or state rules": (
        EXEC,
        (),
        {"meta": "allow: [{call: exec, path: none}]"},
    ),
    "no list of `children`": (
        EXEC,
        (),
        {"meta": "paths: landlock\nallow: [{call: open, path: '$LAB/**'}]"},
    ),
    "it uses ThreadSanitizer": (EXEC, ["-fsanitize=thread"], {}),
    "it uses Syscall User Dispatch itself": (EXEC + "prctl(59, 0, 0, 0, 0);", (), {}),
    "in another namespace": ('dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);', (), {}),
    "it installs a seccomp filter": (UNLINK + "prctl(PR_SET_SECCOMP, 2, a);", (), {"meta": DENY}),
    "liblate.so must be aligned": (
        LATE,
        (),
        {"late": ("RAW_CALL(SYS_getppid, 0, 0);", "-zmax-page-size=0x200000")},
    ),
    "liblate.so can start a thread": (LATE + EXEC, (), {"late": "RAW_CALL(SYS_fork, 0, 0);"}),
    "liblate.so can start a thread or a process": (
        LATE + EXEC,
        (),
        {"late": "RAW_CALL(errno, 0, 0);"},
    ),
    "liblate.so can install a seccomp filter": (LATE, (), {"late": "RAW_CALL(SYS_seccomp, 1, 0);"}),
    "it must be aligned": (f"static _Alignas(65536) char b[9]; a[1] = b; {EXEC}", (), {}),
    "liblate.so can make a refused": (LATE, (), {"late": "RAW_CALL(87, 0, 0);", "meta": DENY}),
}


@pytest.mark.quick_cases("its own code", "no room")
@pytest.mark.parametrize("cause", OBSTACLES)
def test_what_keeps_the_tracer_is_named(lab, cause):
    body, flags, options = OBSTACLES[cause]
    hardened = harden(lab, body, *flags, **options)
    report = policy_of(hardened)
    assert sum(cause in reason for reason in report["tracer"]) == 1, report["tracer"]
    assert (report["zone"], report["detours"]) == (False, [])
    assert not flags_of(hardened) & (Flag.DETOURS | Flag.ZONE)
    assert not read_hardened(hardened).starts_in_runtime


@pytest.mark.slow
def test_audit_mode_keeps_the_tracer(lab):
    hardened = lab.harden(lab.compile(f"int main(int n, char **a) {{ {EXEC} }}"), audit=True)
    assert policy_of(hardened)["tracer"][0] == "audit mode"
    assert flags_of(hardened) == Flag.TRACER


@pytest.mark.slow
def test_only_a_traced_program_is_warned_of_ptrace(lab):
    for traced in (False, True):
        harden(lab, f"syscall(SYS_ptrace, 0, 0, 0, 0); {EXEC}", traced=traced)
        assert ("uses ptrace" in lab.warnings) == traced


def test_an_unsealed_file_gets_its_zone_with_its_seal(lab):
    original = lab.use_own_store().compile(f"int main(int n, char **a) {{ {EXEC} }}")
    lab.check(ASC, "install", "--unsealed", "--store", lab.store.path, original)
    hardened = lab / "app.asc"
    assert flags_of(hardened) == Flag.TRACER
    assert not read_elf(hardened).segment(PT_INTERP)
    report = policy_of(hardened)
    assert (report["tracer"][-1], report["zone"]) == ("it is not sealed yet", False)

    lab.check(ASC, "seal", hardened)
    report = policy_of(hardened)
    assert (report["tracer"], report["zone"], steers_libraries(report)) == ([], True, True)
    assert "execve" in lab.check(ASC, "export", "--format", "oci", hardened)
    lab.check(ASC, "undo", hardened)
    assert hardened.read_bytes() == original.read_bytes()


@pytest.mark.slow
def test_a_later_seal_cannot_add_a_zone(lab):
    hardened = harden(lab.use_own_store(), EXEC, meta="deny: [exec]")
    assert policy_of(hardened)["tracer"] == []
    lab.check(ASC, "seal", "--meta", lab.meta("libraries: []"), hardened)
    report = policy_of(hardened)
    assert (report["zone"], report["detours"]) == (False, [])
    assert "without an address zone, so install it again" in lab.check(ASC, "status", hardened)
    assert lab.check(hardened, "/bin/echo", "child") == "child\n"


@pytest.mark.slow
@pytest.mark.parametrize("meta", ["", "deny: [exec]", "deny: [network]"])
def test_libc_has_room_even_if_every_export_is_allowed(lab, meta):
    report = policy_of(harden(lab, "dlopen(a[1], RTLD_NOW);", meta=f"libraries: any\n{meta}"))
    assert (report["tracer"], report["zone"]) == ([], meta != "deny: [exec]")
    assert {"*", *report["denied"]} <= detoured_calls(report)
