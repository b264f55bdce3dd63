"""Renders a profile as the `linux.seccomp` object of the OCI runtime specification."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from asc.export.profile import ANY_VALUES, Argument, Profile
from policygen.syscalls.arch import ABI

# With noNewPrivileges, runc installs the filter last. It then signals through a FIFO, and closes
# its descriptors by way of /proc. Go's scheduler and allocator may run on that thread meanwhile.
LAUNCHER_CALLS = (
    *("execve", "write", "close", "fcntl", "getdents64", "openat", "openat2"),
    *("fstat", "fstatfs", "statx", "epoll_ctl", "getpid"),
    *("futex", "madvise", "mmap", "nanosleep", "restart_syscall"),
    *("rt_sigreturn", "sched_yield", "tgkill"),
)
NOTE = "set process.noNewPrivileges, or the runtime changes its identity under the profile and dies"
_ALLOW, _KILL = "SCMP_ACT_ALLOW", "SCMP_ACT_KILL_PROCESS"


def _comparison(argument: Argument) -> dict[str, Any]:
    position, bits, value = argument
    if bits == 64:
        return {"index": position, "op": "SCMP_CMP_EQ", "value": value}
    # The kernel ignores the rest of the register, so a compiler may leave anything there.
    mask = (1 << bits) - 1
    return {"index": position, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value}


def _rules(profile: Profile) -> Iterator[dict[str, Any]]:
    if free := [name for name, values in profile.allowed.items() if values == ANY_VALUES]:
        yield {"names": free, "action": _ALLOW}
    for name, combinations in profile.allowed.items():
        for arguments in filter(None, combinations):
            yield {"names": [name], "action": _ALLOW, "args": list(map(_comparison, arguments))}
    for error in dict.fromkeys(profile.refused.values()):
        names = [name for name, own in profile.refused.items() if own == error]
        if error:
            yield {"names": names, "action": "SCMP_ACT_ERRNO", "errnoRet": error}
        elif profile.allows_others:
            yield {"names": names, "action": _KILL}


def losses(profile: Profile) -> Iterator[str]:
    if profile.unconstrained:
        calls = ", ".join(profile.unconstrained)
        yield f"the argument values of calls that the start needs: {calls}"
    yield "the argument values that only some of a call's sites confine"


def render(profile: Profile, _: Sequence[str]) -> str:
    """Renders the profile. JSON has no comments, so the list of losses is left out."""
    document = {
        "defaultAction": _ALLOW if profile.allows_others else _KILL,
        "architectures": [ABI.SECCOMP_NAME],
        "syscalls": list(_rules(profile)),
    }
    return json.dumps(document, indent=2)
