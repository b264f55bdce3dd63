"""Finds the hooks that make sensitive system calls wait until the variables are checked."""

from collections import defaultdict
from collections.abc import Iterable

from policygen.arch.detours import NeededHook
from policygen.arch.interface import Instrumenter
from policygen.policy import Grant
from policygen.syscalls.sensitive import FORKS, SENSITIVE


def needed_hooks(instrumenter: Instrumenter, grants: Iterable[Grant]) -> list[NeededHook]:
    numbers: dict[int, set[int | None]] = defaultdict(set)
    for grant in grants:
        if grant.number is None or grant.number in SENSITIVE:
            numbers[grant.site].add(grant.number)
    return [
        needed
        for site, own in sorted(numbers.items())
        for needed in instrumenter.hooks_for(site, may_fork=None in own or bool(own & FORKS))
    ]
