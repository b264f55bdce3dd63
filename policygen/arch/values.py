"""The abstract values of the data flow analysis. A value is a set of possibilities."""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

# A value with more possibilities counts as unknown, which also makes every loop converge.
MAX_POSSIBILITIES = 64
_MAX_STEPS = 4
# An unknown value under a mask with at most this many bits becomes the list of possible results.
_MAX_LISTED_BITS = 3


def signed(number: int, size: int) -> int:
    """Reads an unsigned number of `size` bytes as two's complement."""
    return number - (1 << 8 * size) if number >> 8 * size - 1 else number


def mask_of(size: int) -> int:
    return (1 << 8 * size) - 1


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda number, count: number << min(count, 64),
    ">>": operator.rshift,
    "extend": lambda number, size: signed(number & mask_of(size), size),
}


class Step(NamedTuple):
    """Arithmetic with a constant, on the low `size` bytes of a number."""

    operation: str
    operand: int
    size: int

    def __call__(self, number: int) -> int:
        mask = mask_of(self.size)
        return ARITHMETIC[self.operation](number & mask, self.operand) & mask


def low_bytes(size: int) -> Step:
    """Returns the step that truncates a number to `size` bytes."""
    return Step("|", 0, size)


class Incoming(NamedTuple):
    """An argument: what a register or a stack word held when control arrived at `entry`."""

    entry: int
    register: int | None  # None for a word of the stack
    stack_offset: int = 0
    steps: tuple[Step, ...] = ()  # the arithmetic that has been applied to it since

    @property
    def original(self) -> "Incoming":
        """The same argument, without any arithmetic."""
        return Incoming(self.entry, self.register, self.stack_offset)

    def given(self, number: int) -> int:
        """Returns the result of the steps if the argument is `number`."""
        for step in self.steps:
            number = step(number)
        return number

    def then(self, step: Step) -> "Incoming | None":
        """Appends a step, and drops redundant truncations. Returns None if there are too many."""
        steps = self.steps
        if steps and step == low_bytes(step.size) and steps[-1].size <= step.size:
            return self
        if steps and steps[-1] == low_bytes(steps[-1].size) and step.size <= steps[-1].size:
            steps = steps[:-1]
        return self._replace(steps=(*steps, step)) if len(steps) < _MAX_STEPS else None


class StackAddress(NamedTuple):
    """An address in the stack frame of the function that was entered at `entry`."""

    entry: int
    offset: int  # from the stack pointer at `entry`


class Pointer(NamedTuple):
    """A pointer to an address in the same file, or to an imported symbol."""

    target: int | str


# None stands for any value. It doesn't absorb the other possibilities, so that a pointer among them
# is still tracked.
Possibility: TypeAlias = int | Incoming | StackAddress | Pointer | None
Value: TypeAlias = frozenset[Possibility]

UNKNOWN: Value = frozenset([None])


def exactly(possibility: Possibility) -> Value:
    return frozenset([possibility])


def constants(value: Iterable[object]) -> frozenset[int] | None:
    """Returns the value's possibilities if they are all numbers, and otherwise None."""
    numbers = [possibility for possibility in value if isinstance(possibility, int)]
    return frozenset(numbers) if numbers and all(isinstance(p, int) for p in value) else None


def _results(step: Step, possibility: Possibility) -> Iterable[Possibility]:
    if isinstance(possibility, int):
        return (step(possibility),)
    if isinstance(possibility, Incoming) and (followed := possibility.then(step)):
        return (followed,)
    if step.operation != "&" or step.operand.bit_count() > _MAX_LISTED_BITS:
        return UNKNOWN
    numbers = [0]
    for bit in (1 << i for i in range(8 * step.size) if step.operand >> i & 1):
        numbers += [number | bit for number in numbers]
    return numbers


def apply_steps(steps: Iterable[Step], value: Value) -> Value:
    """Returns the value that results from applying the steps to each possibility."""
    for step in steps:
        value = frozenset(result for p in value for result in _results(step, p))
    return value
