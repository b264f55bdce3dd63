"""The system call table. The C build imports this too, so it needs the standard library alone."""

from dataclasses import dataclass

from policygen.syscalls.arch import ABI

SYSCALL_SIZE = ABI.INSTRUCTION_SIZE
_SCALAR_BITS = {"int": 32, "fd": 32, "long": 64}


@dataclass(frozen=True)
class Constraint:
    """The values that one argument of a call may have."""

    argument: int
    bits: int
    values: tuple[int, ...]


@dataclass(frozen=True)
class Syscall:
    number: int
    name: str
    arguments: tuple[str, ...]
    families: tuple[str, ...]
    traits: tuple[str, ...]
    role: str = ""  # how a replay treats the call; syscalls.txt lists the roles
    types: tuple[str, ...] = ()  # call_types.py reads these

    def scalar_arguments(self) -> dict[int, int]:
        """Returns the width in bits of each argument that is not a pointer, by position."""
        return {
            position: _SCALAR_BITS[kind]
            for position, kind in enumerate(self.arguments)
            if kind in _SCALAR_BITS
        }


def _parse(line: str) -> Syscall:
    number, name, *columns = line.split()
    arguments, families, traits = (() if c == "-" else tuple(c.split(",")) for c in columns[:3])
    role, *types = columns[3:]
    return Syscall(int(number), name, arguments, families, traits, role.strip("-"), tuple(types))


SYSCALLS = tuple(
    _parse(line)
    for line in (ABI.TABLES / "syscalls.txt").read_text().splitlines()
    if not line.startswith("#")
)
BY_NUMBER = {call.number: call for call in SYSCALLS}
NUMBERS = {call.name: call.number for call in SYSCALLS}
FAMILIES = {
    family: frozenset(call.number for call in SYSCALLS if family in call.families)
    for family in sorted({family for call in SYSCALLS for family in call.families})
}
# This leaves room for calls that are newer than the table.
NUMBER_LIMIT = 1024


def with_trait(trait: str) -> frozenset[int]:
    return frozenset(call.number for call in SYSCALLS if trait in call.traits)


def name_of(number: int) -> str:
    return BY_NUMBER[number].name if number in BY_NUMBER else f"syscall_{number}"
