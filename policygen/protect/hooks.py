"""The system calls that wait for the trace's check, and the places of their hooks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from policygen.policy import Grant
from policygen.protect.planned import Hook, Timing
from policygen.x86_64.listing import Listing
from policygen.x86_64.references import collect_references
from policygen.x86_64.syscalls import FAMILIES, NUMBERS, SYSCALL_SIZE

_FORKS = frozenset(NUMBERS[name] for name in ("fork", "clone", "clone3"))
_FAMILIES = ("open", "exec", "setid", "chmod", "chown", "kill", "mount", "modules", "ptrace")
# Not the exit of one thread, which may have unmapped its stack by then.
_CALLS = (
    *("write", "writev", "pwrite64", "pwritev", "pwritev2", "io_submit"),
    *("sendto", "sendmsg", "sendmmsg", "connect", "bind", "mq_timedsend", "msgsnd"),
    *("sendfile", "splice", "tee", "vmsplice", "copy_file_range", "ftruncate", "fallocate"),
    *(f"{kind}{verb}xattr" for kind in ("", "l", "f") for verb in ("set", "remove")),
    *("mmap", "mremap", "mprotect", "pkey_mprotect", "shmat"),
    *("setfsuid", "setfsgid", "capset", "chroot", "setns", "unshare", "vfork", "exit_group"),
)
SENSITIVE = _FORKS.union(map(NUMBERS.__getitem__, _CALLS), *map(FAMILIES.__getitem__, _FAMILIES))


class Need(NamedTuple):
    """A hook, and the instructions that have to move for it. None if there is no way."""

    hook: Hook
    moved: list[int] | None


def _watches_its_own_window(listing: Listing, site: int) -> bool:
    """musl and newer glibc cancel a thread whose signal finds it just before this address."""
    body = listing.body_at(site - SYSCALL_SIZE)
    takers = (listing.body_at(f.start) for f in listing.facts.functions if site in f.takes)
    return any(
        site in collect_references(taker.flow.instructions.values(), listing.text.elf).pointers
        for taker in takers
        if taker and taker is not body
    )


def _needs_of(listing: Listing, site: int, numbers: set[int | None]) -> Iterator[Need]:
    address = site - SYSCALL_SIZE
    body = listing.body_at(address)
    if body and _watches_its_own_window(listing, site):
        # In a stub, the thread would seem to be outside, and sleep through its cancellation.
        callers = listing.ways_from_outside(body.function.start)
        yield from (Need(Hook(caller, Timing.AT_CALLER, site), [caller]) for caller in callers)
        if callers:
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
