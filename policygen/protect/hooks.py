"""The system calls that wait for the trace's check, and the places of their hooks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from iced_x86 import Instruction, Mnemonic, Register, RegisterExt

from policygen.arch.x86_64.listing import Listing
from policygen.arch.x86_64.operands import INFO, WRITES
from policygen.policy import Grant
from policygen.policy.protection import Hook, Timing
from policygen.syscalls.table import FAMILIES, NUMBERS, SYSCALL_SIZE

_FORKS = frozenset(NUMBERS[name] for name in ("fork", "clone", "clone3"))
_FAMILIES = ("open", "exec", "setid", "chmod", "chown", "kill", "mount", "modules", "ptrace")
# Not the exit of one thread, which may have unmapped its stack by then.
_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "pwritev2", "io_submit"),
    *("sendto", "sendmsg", "sendmmsg", "connect", "bind", "mq_timedsend", "msgsnd"),
    *("sendfile", "splice", "tee", "vmsplice", "copy_file_range", "ftruncate", "fallocate"),
    *(f"{kind}{verb}xattr" for kind in ("", "l", "f") for verb in ("set", "remove")),
    *("mmap", "mremap", "mprotect", "pkey_mprotect", "shmat"),
    *("setfsuid", "setfsgid", "capset", "chroot", "fchroot", "setns", "unshare"),
    *("vfork", "exit_group"),
)
SENSITIVE = _FORKS.union(map(NUMBERS.__getitem__, _CALLS), *map(FAMILIES.__getitem__, _FAMILIES))

# Where the kernel wants a call's number and first arguments, and where a hook at a caller has them.
_PASSED_ON = {
    Register.RAX: Register.RSI,
    Register.RDI: Register.RDX,
    Register.RSI: Register.RCX,
    Register.RDX: Register.R8,
    Register.R10: Register.R9,
}


class Need(NamedTuple):
    """A hook, and the instructions that have to move for it. None if there is no way."""

    hook: Hook
    moved: list[int] | None


def _passes_call_on(instructions: Iterable[Instruction]) -> bool:
    """Whether these make the caller's arguments into the call, as a hook at a caller assumes."""
    origins = {register: register for register in _PASSED_ON.values()}
    for instruction in instructions:
        is_copy = instruction.mnemonic == Mnemonic.MOV
        origin = origins.get(instruction.op1_register, Register.NONE) if is_copy else Register.NONE
        for used in INFO.info(instruction).used_registers():
            if used.access in WRITES:
                origins[RegisterExt.full_register(used.register)] = origin
    return _PASSED_ON.items() <= origins.items()


def _is_cancellation_point(listing: Listing, site: int) -> bool:
    """musl and glibc 2.41 cancel a thread only if their signal finds it in one short routine.

    That routine tests the flag that its first argument points to, and makes the call whose number
    is its second. The test and the call must stay in place, with nothing between them.
    """
    body = listing.body_at(site - SYSCALL_SIZE)
    if not body:
        return False
    before = [i for ip, i in sorted(body.flow.instructions.items()) if ip < site - SYSCALL_SIZE]
    tests_flag = any(i.memory_base == Register.RDI and i.mnemonic != Mnemonic.LEA for i in before)
    return (
        tests_flag
        and any(i.is_jcc_short_or_near for i in before)
        and not any(i.is_stack_instruction for i in before)
        and _passes_call_on(before)
    )


def _may_be_called_indirectly(listing: Listing, start: int, end: int) -> bool:
    """The signal's handler names both bounds of the routine, but only to compare with them."""
    facts = listing.facts
    holders = (*facts.functions, *facts.data_objects.values())
    return (
        start in facts.roots
        or any(start in versions.values() for versions in facts.exports.values())
        or any(start in holder.takes and end not in holder.takes for holder in holders)
    )


def _needs_of(listing: Listing, site: int, numbers: set[int | None]) -> Iterator[Need]:
    address = site - SYSCALL_SIZE
    body = listing.body_at(address)
    if body and _is_cancellation_point(listing, site):
        # In a stub, the thread would seem to be outside, and sleep through its cancellation.
        start = body.function.start
        callers = listing.ways_from_outside(start)
        if callers and not _may_be_called_indirectly(listing, start, site):
            yield from (Need(Hook(caller, Timing.AT_CALLER, site), [caller]) for caller in callers)
        else:
            yield Need(Hook(address, Timing.AT_CALL, site), None)
        return
    yield Need(Hook(address, Timing.AT_CALL, site), listing.ways_into(address))
    if None in numbers or numbers & _FORKS:
        yield Need(Hook(site, Timing.AFTER_FORK, site), [site])


def needed_hooks(listing: Listing, grants: Iterable[Grant]) -> list[Need]:
    numbers: dict[int, set[int | None]] = defaultdict(set)
    for grant in grants:
        if grant.number is None or grant.number in SENSITIVE:
            numbers[grant.site].add(grant.number)
    return [need for site, own in sorted(numbers.items()) for need in _needs_of(listing, site, own)]
