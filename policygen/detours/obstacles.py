"""Finds what keeps a program under the tracer, apart from a lack of room for its detours."""

from collections.abc import Iterator

from policygen.detours.sites import (
    may_add_filter,
    may_fail,
    may_make_task,
    may_need_exec_check,
)
from policygen.elf.arch import PLATFORM
from policygen.elf.file import PAGE_SIZE, ElfFile
from policygen.policy import Policy
from policygen.program.conflicts import PR_SET_SECCOMP
from policygen.program.findings import CHECKS, NAMESPACES, Findings
from policygen.program.modules import ProcessImage, describe_places
from policygen.syscalls.table import NUMBERS, SYSCALL_SIZE

_PR_SET_SYSCALL_USER_DISPATCH = 59
# These sanitizers divide the address space, and reject a library at a zone's addresses.
_SANITIZERS = {"__tsan_init": "ThreadSanitizer", "__msan_init": "MemorySanitizer"}


def _features(policy: Policy, findings: Findings) -> Iterator[str]:
    # Any child may be a hardened one that needs a helper, and none can start under the kernel's
    # rules. An `exec` rule would also be void, since code outside a zone may do what a child may.
    has_rules = findings.meta.restricted or findings.meta.machines
    if policy.has_zone and has_rules and not policy.children:
        yield "it has rules, and no list of `children`"
    # A zone's tasks are made in stubs, from which no stack can be unwound.
    if policy.has_zone and policy.rules.has_callers:
        yield "its rules name callers"
    if policy.children and policy.children.tracer_cause:
        yield policy.children.tracer_cause
    if policy.checks:
        yield CHECKS
    if (protection := policy.protection) and (protection.plan or protection.holds_calls):
        yield "it has protected variables"
    if policy.encryption:
        yield "it is encrypted"


def _toolchain(image: ProcessImage) -> Iterator[str]:
    if not image.loader:
        yield "it is linked statically"
    elif image.loader.facts.dependencies.soname != PLATFORM.GLIBC_LOADER.name:
        yield "its loader is not glibc's"
    if any(module.facts.go.code for module in image.modules):
        yield "it has Go code"


def installs_filter(findings: Findings) -> bool:
    invocations, denied = findings.invocations, findings.meta.denied
    calls = invocations.numbers & {NUMBERS["seccomp"]}
    if invocations.places("prctl", {0: lambda option: option == PR_SET_SECCOMP}):
        calls.add(NUMBERS["prctl"])
    return bool(calls - denied.keys())


def _alignment(elf: ElfFile) -> int:
    """Sections come first, since old linkers align each segment to 2 MiB without need."""
    alignments: list[int] = [section.addralign for section in elf.sections]
    return max(alignments or [load.align for load in elf.loads])


def _zone(policy: Policy, findings: Findings) -> Iterator[str]:
    image = findings.image
    # The kernel places the program's own image, so only libraries can move into a zone.
    if own := [(image.program, g.site - SYSCALL_SIZE) for g in policy.objects[0].grants]:
        yield f"its own code makes system calls, at {describe_places(own)}"
    # Older kernels align a PIE program without PT_INTERP only to a page.
    if not image.program.elf.is_fixed and _alignment(image.program.elf) > PAGE_SIZE:
        yield "it must be aligned to more than a page"
    yield from (
        f"it uses {name}" for mark, name in _SANITIZERS.items() if image.definitions_of(mark)
    )
    tests = {0: lambda option: option == _PR_SET_SYSCALL_USER_DISPATCH}
    if findings.invocations.places("prctl", tests):
        yield "it uses Syscall User Dispatch itself"


def _late_libraries(policy: Policy, findings: Findings) -> Iterator[str]:
    """The runtime puts no detour into a library that comes after admission."""
    granted = findings.grants.by_module
    late = [m for m in findings.image.modules if m.role == findings.image.late_role and granted[m]]
    for module in late:
        name, grants = module.path.name, granted[module]
        if any(load.align > PAGE_SIZE for load in module.elf.loads):
            yield f"{name} must be aligned to more than a page"
        if policy.has_zone and any(map(may_make_task, grants)):
            yield f"{name} can start a thread or a process from a site of its own"
        if any(may_fail(grant, policy) for grant in grants):
            yield f"{name} can make a refused call from a site of its own"
        if any(may_need_exec_check(grant, policy) for grant in grants):
            yield f"{name} can execute a program from a site of its own"
        if any(map(may_add_filter, grants)):
            yield f"{name} can install a seccomp filter from a site of its own"


def obstacles(policy: Policy, findings: Findings) -> list[str]:
    """Returns why detours can't replace the tracer. `policy.has_zone` says if it needs a zone."""
    if fundamental := [*_features(policy, findings), *_toolchain(findings.image)]:
        return fundamental
    has_own_filter = (findings.failing_calls or findings.failing_bypasses) and installs_filter(
        findings
    )
    return [
        *([NAMESPACES] if findings.opens_namespaces and not policy.allows_plugins else ()),
        *(_zone(policy, findings) if policy.has_zone else ()),
        *(["it installs a seccomp filter of its own"] if has_own_filter else ()),
        *_late_libraries(policy, findings),
    ]
