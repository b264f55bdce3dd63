"""What the analysis can know about a register: a small set of possibilities."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

# Beyond this many, a value counts as unknown. It also makes every loop converge.
MAX_POSSIBILITIES = 64


@dataclass(frozen=True, slots=True)
class Incoming:
    """Whatever a register, or a word of the stack, held when control arrived at `entry`."""

    entry: int
    register: int | None
    stack_offset: int = 0
    narrowed: bool = False  # only the low 32 bits are still that value's


@dataclass(frozen=True, slots=True)
class StackAddress:
    entry: int
    offset: int  # from the stack pointer at `entry`


@dataclass(frozen=True, slots=True)
class Pointer:
    """To an address in the same object, or to an imported symbol."""

    target: int | str


# None stands for anything at all. It doesn't absorb the others, so no pointer is lost from view.
Possibility: TypeAlias = int | Incoming | StackAddress | Pointer | None
Value: TypeAlias = frozenset[Possibility]

UNKNOWN: Value = frozenset([None])


def exactly(possibility: Possibility) -> Value:
    return frozenset([possibility])


def constants(value: Iterable[object]) -> frozenset[int] | None:
    """The value's possibilities, if they are all numbers."""
    numbers = [possibility for possibility in value if isinstance(possibility, int)]
    return frozenset(numbers) if numbers and all(isinstance(p, int) for p in value) else None
