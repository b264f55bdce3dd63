"""Checks this host's requirements, and writes the systemd drop-in, for `asc doctor`."""

import os
import platform
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asc.store.audit.visibility import why_landlock_is_silent
from asc.store.back_end import back_end_of
from asc.store.store import Store
from policygen.elf.arch import PLATFORM
from policygen.errors import AscError
from policygen.host import kernel_version, landlock_abi
from policygen.landlock_abi import Abi
from rewriter.native import omitted_parts, tracer_path

# Linux 5.3 added PTRACE_GET_SYSCALL_INFO and pidfd_open.
_OLDEST_KERNEL = (5, 3)
_YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
_PROBES = {
    "proc": ("/proc is readable", "mount it: every start reads /proc/self/maps"),
    "seccomp": (
        "seccomp filters work",
        "allow the prctl and seccomp calls, in a kernel with CONFIG_SECCOMP_FILTER",
    ),
    "dispatch": (
        "Syscall User Dispatch works, for address zones",
        "use Linux 5.11 or later, or else programs that execute others need the tracer",
    ),
    "ptrace": ("ptrace works, for programs that need the tracer", "allow the ptrace call"),
    "landlock": ("Landlock works, for `paths: landlock`", "use Linux 5.19 or later, with it on"),
    "userfaultfd": ("userfaultfd works, for --resident-pages", "allow it, in Linux 5.11 or later"),
}
_LANDLOCK_COVERS = {
    Abi.FILES: "files",
    Abi.TRUNCATE: "truncation",
    Abi.TCP: "TCP ports",
    Abi.SCOPES: "signals and abstract sockets",
    Abi.UNIX_PATHS: "unix sockets' paths",
    Abi.UDP: "UDP ports",
}
_DROP_IN = """\
[Service]
# A program that runs by the filter alone starts without any of these lines.
# To run the verifier and the tracer, a unit that has NoExecPaths= needs:
#ExecPaths={store}
# To reach ascd, a unit that limits its sockets needs:
#RestrictAddressFamilies=AF_UNIX
# Only for a unit that has a SystemCallFilter. On its own, this line would allow nothing else.
#SystemCallFilter=seccomp ptrace capset process_vm_readv process_vm_writev pidfd_getfd
# With `paths: landlock`, that filter also needs:
#SystemCallFilter=landlock_create_ruleset landlock_add_rule landlock_restrict_self
# With protected variables:
#SystemCallFilter=@pkey
# With --resident-pages:
#SystemCallFilter=userfaultfd
# An encrypted program locks its code and read-only data, so a large one needs more than 8M:
#LimitMEMLOCK=64M
# The log and the digest cache.
ReadWritePaths=-{store}
# If the unit limits its capabilities and the service changes user by itself, the tracer needs:
#CapabilityBoundingSet=CAP_SYS_PTRACE CAP_DAC_READ_SEARCH CAP_KILL"""


@dataclass(frozen=True)
class Finding:
    subject: str
    problem: str = ""  # What is wrong and how to fix it. This is empty if the check has passed.


def _kernel() -> Finding:
    subject = f"Linux {platform.release()} on {platform.machine()}"
    if platform.machine() != PLATFORM.UNAME or kernel_version() < _OLDEST_KERNEL:
        return Finding(subject, f"hardened programs need Linux 5.3 or later on {PLATFORM.NAME}")
    return Finding(subject)


def _probes() -> Iterator[Finding]:
    try:
        probe = subprocess.run(
            [tracer_path(), "probe"], capture_output=True, text=True, env={}, check=False
        )
        results = dict(line.split() for line in probe.stdout.splitlines())
    except (AscError, OSError) as error:
        yield Finding("asc's helper programs run", str(error))
        return
    for name, (subject, remedy) in _PROBES.items():
        code = int(results.get(name, 1))
        if name == "ptrace" and _YAMA.exists() and int(_YAMA.read_text()) > 1:
            remedy = "set the sysctl kernel.yama.ptrace_scope to 1"
        yield Finding(subject, f"{os.strerror(code)}; {remedy}" if code else "")


def _store(store: Store) -> Finding:
    subject = f"the store {store.path} is usable"
    try:
        store.check_trust()
        if store.public_key.exists():
            store.check_verifier()
        elif os.path.exists(store.key):
            return Finding(subject, f"{store.public_key} is missing; `asc refresh` restores it")
    except AscError as error:
        return Finding(subject, str(error))
    existing = next(path for path in (store.path, *store.path.parents) if path.exists())
    if os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return Finding(subject, "its file system is mounted noexec; set ASC_HOME to another")
    if not os.access(existing, os.W_OK):
        return Finding(
            subject, f"you can't write to {existing}; set ASC_HOME to your own directory"
        )
    if existing == store.path and not store.is_open_to_all():
        return Finding(f"{subject}, but other users can't reach it to run what you harden")
    return Finding(subject)


def check_host(store: Store) -> list[Finding]:
    return [_kernel(), *_probes(), _store(store)]


def _landlock_notes() -> Iterator[str]:
    if (abi := landlock_abi()) < Abi.FILES:
        return
    covered = ", ".join(what for first, what in _LANDLOCK_COVERS.items() if first <= abi)
    yield f"Landlock has ABI {abi} here, and covers {covered}"
    for first, what in _LANDLOCK_COVERS.items():
        if first > abi:
            yield f"Landlock covers {what} only from Linux {first.release} on"
    if silence := why_landlock_is_silent():
        yield f"`asc why` can't explain Landlock's refusals, since {silence}"


def host_notes(store: Store) -> Iterator[str]:
    """Yields what an administrator should know, although hardened programs work without it."""
    for part, reason in omitted_parts().items():
        yield f"asc was built without {part}, because {reason}"
    back_end = back_end_of(store)
    yield f"the {back_end.name} enforces deep rules, since {back_end.reason}"
    yield from _landlock_notes()


def systemd_drop_in(store: Store) -> list[str]:
    return _DROP_IN.format(store=store.path).splitlines()
