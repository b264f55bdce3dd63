"""Applies the operations of P-code, Ghidra's intermediate language, to sets of values."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from policygen.arch.values import mask_of, signed
from policygen.ghidra.reduced import Address

# None stands for anything at all, and the empty set for code that has not been reached yet.
Values: TypeAlias = frozenset[int | Address] | None

# A larger set counts as unknown, which also makes every loop converge.
MAX_VALUES = 64
_WORD = 8

# The result of these operations is 0 or 1.
TESTS = {
    *("INT_EQUAL", "INT_NOTEQUAL", "INT_LESS", "INT_LESSEQUAL", "INT_SLESS", "INT_SLESSEQUAL"),
    *("INT_CARRY", "INT_SCARRY", "INT_SBORROW"),
    *("BOOL_NEGATE", "BOOL_AND", "BOOL_OR", "BOOL_XOR"),
}


def _arithmetic(operation: str, sizes: Sequence[int]) -> Callable[..., int] | None:
    functions: dict[str, Callable[..., int]] = {
        "INT_ZEXT": lambda a: a,
        "INT_SEXT": lambda a: signed(a, sizes[0]),
        "INT_NEGATE": operator.invert,
        "INT_2COMP": operator.neg,
        "INT_ADD": operator.add,
        "INT_SUB": operator.sub,
        "INT_MULT": operator.mul,
        "INT_AND": operator.and_,
        "INT_OR": operator.or_,
        "INT_XOR": operator.xor,
        "INT_LEFT": lambda a, count: a << min(count, 8 * sizes[0]),
        "INT_RIGHT": operator.rshift,
        "INT_SRIGHT": lambda a, count: signed(a, sizes[0]) >> count,
        "PIECE": lambda high, low: high << 8 * sizes[1] | low,
    }
    return functions.get(operation)


def union(*sets: Values) -> Values:
    known = [values for values in sets if values is not None]
    merged = frozenset().union(*known)
    return merged if len(known) == len(sets) and len(merged) <= MAX_VALUES else None


def numbers(values: Values) -> frozenset[int] | None:
    """Returns the set if it holds only plain numbers and is not empty, and otherwise None."""
    found = frozenset(value for value in values or () if isinstance(value, int))
    return found if found and found == values else None


def _relevant_bits(operation: str, size: int, other: frozenset[int]) -> int:
    """Returns the bits of an unknown operand that can affect the result, given the other one."""
    everything = mask_of(size)
    bits = 0
    for number in other:
        if operation == "INT_AND":
            bits |= number
        elif operation == "INT_OR":
            bits |= everything & ~number
        elif operation in ("INT_RIGHT", "INT_SRIGHT"):
            bits |= everything & ~((1 << min(number, 8 * size - 1)) - 1)
        else:
            return everything
    return bits


def _bit_combinations(bits: int) -> frozenset[int] | None:
    """Returns every combination of these bits, or None if there are too many."""
    if 1 << bits.bit_count() > MAX_VALUES:
        return None
    singles = [(0, 1 << bit) for bit in range(bits.bit_length()) if bits >> bit & 1]
    return frozenset(map(sum, itertools.product(*singles)))


def _displaced(first: Values, second: Values) -> Values:
    """Adds numbers to addresses. Any other pair of operands makes the sum unknown."""
    sums: set[int | Address] = set()
    for pair in itertools.product(first or (), second or ()):
        match pair:
            case (Address(offset), int(number)) | (int(number), Address(offset)):
                sums.add(Address((offset + number) & mask_of(_WORD)))
            case _:
                return None
    return frozenset(sums) or None


def apply(operation: str, size: int, inputs: Sequence[Values], sizes: Sequence[int]) -> Values:
    """Returns the possible results of an operation. `size` and `sizes` are widths in bytes."""
    # Ghidra writes an unscaled index as a multiplication by one, and it may be an address.
    if operation == "INT_MULT" and inputs[1] == frozenset([1]):
        return inputs[0]
    operands = [numbers(values) for values in inputs]
    if operation == "INT_ADD" and size == _WORD and None in operands:
        return union(_displaced(*inputs))
    if operation in ("INT_AND", "INT_OR") and operands[1] is None:
        operands.reverse()
    if len(operands) == 2 and operands[0] is None and operands[1]:
        operands[0] = _bit_combinations(_relevant_bits(operation, sizes[0], operands[1]))

    known = [operand for operand in operands if operand]
    if not (function := _arithmetic(operation, sizes)) or len(known) < len(operands):
        return None
    results = itertools.starmap(function, itertools.product(*known))
    return union(frozenset(result & mask_of(size) for result in results))
