"""Adds the recorder's own system calls to the policy, since it makes them under the filter."""

import mmap
import signal
from dataclasses import replace

from policygen.elf.file import ElfFile
from policygen.errors import AscError
from policygen.policy import Grant, Policy
from policygen.syscalls.table import NUMBERS, Constraint
from rewriter.elf.append import Extension
from rewriter.format import Gates
from rewriter.native import runtime_image

RECORDER = "asc's recorder"  # shown in place of a function's name

_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_WRITABLE = Constraint(2, 64, (mmap.PROT_READ | mmap.PROT_WRITE,))
_PRIVATE_ACCESS_LOG = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED | _MAP_NORESERVE

_CALLS = {
    # These take the access log's lock, and wake the worker.
    "rt_sigprocmask": (Constraint(0, 32, (signal.SIG_SETMASK.value,)),),
    "futex": (Constraint(1, 32, (_FUTEX_WAIT, _FUTEX_WAKE)),),
    # These give a forked child an access log of its own.
    "getpid": (),
    "getppid": (),
    "remap_file_pages": (),
    "mmap": (_WRITABLE, Constraint(3, 64, (_PRIVATE_ACCESS_LOG,))),
    "pkey_mprotect": (_WRITABLE,),
}


def with_recorder_calls(policy: Policy, elf: ElfFile) -> Policy:
    if not (policy.protection and policy.protection.plan):
        return policy
    for name in _CALLS:
        if source := policy.denied.get(NUMBERS[name]):
            raise AscError(
                f"{source} denies {name}, which the recorder of protected variables needs",
                "take it out of `deny`",
            )
    site = Extension(elf).address + Gates.from_buffer_copy(runtime_image(records=True)).site
    grants = (Grant(site, NUMBERS[name], rules, RECORDER) for name, rules in _CALLS.items())
    program, *others = policy.objects
    return replace(policy, objects=(replace(program, grants=(*program.grants, *grants)), *others))
