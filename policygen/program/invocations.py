"""Finds where a program makes a system call with particular constant arguments."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from mmap import PROT_EXEC
from typing import TypeAlias

from policygen.program.modules import Place
from policygen.program.reachability import Reachability
from policygen.program.resolve import Invocation, Resolver, ValueAt
from policygen.program.usage import Usage
from policygen.syscalls.table import NUMBERS

ValueTest: TypeAlias = Callable[[int], bool]


class Invocations:
    """The system calls with constant numbers in the code that the program uses."""

    def __init__(self, reach: Reachability, resolver: Resolver, usage: Usage) -> None:
        self._reach, self._resolver, self._usage = reach, resolver, usage

    @cached_property
    def _by_number(self) -> dict[int, list[Invocation]]:
        found = defaultdict(list)
        for module, function, site in self._reach.sites():
            for invocation in self._resolver.invocations(module, function, site):
                if invocation.number is not None and self._usage.is_used(
                    invocation.module, invocation.address
                ):
                    found[invocation.number].append(invocation)
        return dict(found)

    @property
    def numbers(self) -> set[int]:
        return set(self._by_number)

    def places(self, name: str, tests: dict[int, ValueTest]) -> set[Place]:
        """Returns where this call gets constants that pass the tests, which go by position."""
        return {
            place
            for invocation in self._by_number.get(NUMBERS[name], ())
            for place in set.intersection(*(self._passing(invocation, *t) for t in tests.items()))
            if self._usage.is_used(*place)
        }

    def executable_memory(self) -> set[Place]:
        """Returns the places that ask for executable memory."""
        tests: dict[int, ValueTest] = {2: lambda protection: bool(protection & PROT_EXEC)}
        names = ("mmap", "mprotect", "pkey_mprotect")
        return {place for name in names for place in self.places(name, tests)}

    def _passing(self, invocation: Invocation, position: int, test: ValueTest) -> set[Place]:
        first = ValueAt(invocation.module, invocation.address, invocation.arguments[position])
        return {
            (module, address)
            for module, address, value in self._resolver.origins(first)
            if any(isinstance(number, int) and test(number & 0xFFFFFFFF) for number in value)
        }
