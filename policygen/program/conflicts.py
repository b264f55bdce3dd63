"""What a program asks of the kernel that can't work once it is hardened."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from mmap import PROT_EXEC

from policygen.phrases import listing
from policygen.program.modules import Place
from policygen.program.reachability import Reachability
from policygen.program.resolve import Invocation, Resolver, ValueAt
from policygen.program.usage import Usage
from policygen.syscalls.table import FAMILIES, NUMBERS

_PR_SET_SECCOMP, _SECCOMP_MODE_STRICT, _SECCOMP_SET_MODE_STRICT = 22, 1, 0
_MREMAP_FIXED = 2

_Test = Callable[[int], bool]


class Invocations:
    """The system calls that used code makes by a constant number."""

    def __init__(self, reach: Reachability, resolver: Resolver, usage: Usage) -> None:
        self._reach, self._resolver, self._usage = reach, resolver, usage

    @cached_property
    def _by_number(self) -> dict[int, list[Invocation]]:
        found = defaultdict(list)
        for module, function, site in self._reach.sites():
            for invocation in self._resolver.invocations(module, function, site):
                if invocation.number is not None and self._usage.is_used(*invocation[1:3]):
                    found[invocation.number].append(invocation)
        return dict(found)

    @property
    def numbers(self) -> set[int]:
        return set(self._by_number)

    def places(self, name: str, tests: dict[int, _Test]) -> set[Place]:
        """Where this call is given constants that pass the tests, by the argument's position."""
        return {
            place
            for invocation in self._by_number.get(NUMBERS[name], ())
            for place in set.intersection(*(self._passing(invocation, *t) for t in tests.items()))
            if self._usage.is_used(*place)
        }

    def executable_memory(self) -> set[Place]:
        """Where the code asks for it."""
        tests: dict[int, _Test] = {2: lambda protection: bool(protection & PROT_EXEC)}
        names = ("mmap", "mprotect", "pkey_mprotect")
        return {place for name in names for place in self.places(name, tests)}

    def _passing(self, invocation: Invocation, position: int, test: _Test) -> set[Place]:
        first = ValueAt(invocation.module, invocation.address, invocation.arguments[position])
        return {
            (module, address)
            for module, address, value in self._resolver.origins(first)
            if any(isinstance(number, int) and test(number & 0xFFFFFFFF) for number in value)
        }


def _describe(places: set[Place]) -> str:
    return listing({module.describe(address) for module, address in places}, shown=3)


def _strict_mode(invocations: Invocations) -> set[Place]:
    by_prctl: dict[int, _Test] = {0: _PR_SET_SECCOMP.__eq__, 1: _SECCOMP_MODE_STRICT.__eq__}
    # With flags, this is libseccomp's probe.
    by_seccomp: dict[int, _Test] = {0: _SECCOMP_SET_MODE_STRICT.__eq__, 1: (0).__eq__}
    return invocations.places("prctl", by_prctl) | invocations.places("seccomp", by_seccomp)


def _moves_of_code(invocations: Invocations) -> set[Place]:
    """A file that makes memory executable, and also moves memory to an address of its choice."""
    moves = invocations.places("mremap", {3: lambda flags: bool(flags & _MREMAP_FIXED)})
    if not moves:
        return set()
    makers = {module for module, _ in invocations.executable_memory()}
    return {place for place in moves if place[0] in makers}


def conflict_warnings(invocations: Invocations) -> Iterator[str]:
    if FAMILIES["io_uring"] & invocations.numbers:
        yield "it uses io_uring, which gets round the filter and will fail with ENOSYS"
    if NUMBERS["ptrace"] in invocations.numbers:
        yield (
            "it uses ptrace, which fails on any process that asc's tracer holds, and that "
            "includes its own children; keep the original for debugging"
        )
    if places := _strict_mode(invocations):
        yield (
            f"it enters seccomp's strict mode at {_describe(places)}, which the kernel refuses "
            f"with EINVAL to a process that has a filter"
        )
    if places := _moves_of_code(invocations):
        yield (
            f"it may move its own code at {_describe(places)}, and a system call from a copy of "
            f"that code kills it; turn that feature off, which is often one for huge pages"
        )
