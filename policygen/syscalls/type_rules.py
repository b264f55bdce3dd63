"""Checks a call's types against the Tachyon paper's four rules. The C build runs this check."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from policygen.syscalls.call_types import (
    NUMBER_SIZES,
    SEQUENCES,
    WORDS,
    Bound,
    Choice,
    Definition,
    Pointer,
    Type,
    signature,
)
from policygen.syscalls.table import Syscall


def _is_number(kind: Type | None) -> bool:
    return kind in NUMBER_SIZES


@dataclass(frozen=True)
class _Checker:
    definitions: Mapping[str, Definition]
    arguments: Sequence[Type]

    def argument(self, position: int | str) -> Type | None:
        return dict[int | str, Type](enumerate(self.arguments)).get(position)

    def bound(self, bound: Bound, direction: str, beside: Mapping[str, Type]) -> Iterator[str]:
        source = beside.get(str(bound.key)) if bound.source == "field" else self.argument(bound.key)
        if bound.source == "pointee":
            if not isinstance(source, Pointer) or self.size_of(source) != NUMBER_SIZES["int"]:
                yield "rule 1: a bound must be a number, and this doesn't point to an int"
            elif source.direction == "out":
                yield "rule 2: a capacity must be known before the call"
        elif bound.source == "sets":
            if not isinstance(source, Pointer) or source.element != "capability_header":
                yield "rule 1: this bound must come from a capability header"
        elif bound.source != "constant" and not _is_number(source):
            yield "rule 1: a bound must be a number"
        if bound.uses_result and direction != "out":
            yield "rule 2: an input can't depend on the result"

    def size_of(self, pointer: Pointer) -> int | None:
        is_fixed = pointer.bound.source == "constant" and pointer.element in NUMBER_SIZES
        return int(pointer.bound.key) * NUMBER_SIZES[pointer.element] if is_fixed else None

    def holds_addresses(self, kind: Type) -> bool:
        if not isinstance(kind, str) or kind in ("strings", "opaque", "handler"):
            return True
        members = self.definitions[kind].members.values() if kind in self.definitions else ()
        return any(map(self.holds_addresses, members))

    def check(self, kind: Type, beside: Mapping[str, Type]) -> Iterator[str]:
        if isinstance(kind, Pointer):
            yield from self.bound(kind.bound, kind.direction, beside)
            if kind.direction != "in" and self.holds_addresses(kind.element):
                yield "rule 3: an output must be raw data, with no address in it"
            yield from self.check(kind.element, {})
        elif isinstance(kind, Choice):
            if not _is_number(self.argument(kind.selector)):
                yield "rule 1: a request must be a number"
            yield from self.check(kind.switch, {})
        elif kind in self.definitions:
            members = self.definitions[kind].members
            for member in members.values():
                yield from self.check(member, members)
        elif kind not in (*NUMBER_SIZES, *WORDS, *SEQUENCES, "pointer"):
            yield f"`{kind}` is no type"


def _fits(kind: Type, in_c: str) -> bool:
    """Whether an argument's type suits its C type. The compiler checks this for fields."""
    if kind == "unused":
        return True
    if in_c in ("int", "fd"):
        return kind == in_c
    # The kernel's own prototypes pass some pointers as a long.
    return isinstance(kind, Pointer | Choice) or kind in WORDS or kind == in_c == "long"


def faults(call: Syscall, definitions: Mapping[str, Definition]) -> Iterator[str]:
    """Yields a message for each rule that the call's types break."""
    arguments = signature(call)
    checker = _Checker(definitions, arguments)
    for position, (kind, in_c) in enumerate(zip(arguments, call.arguments, strict=True)):
        found = [*checker.check(kind, {})]
        if not _fits(kind, in_c):
            found.append(f"rule 4: this doesn't fit the C type, {in_c}")
        yield from (f"{call.name}, argument {position}: {fault}" for fault in found)
    if any(int(entry.partition("=")[0]) >= len(arguments) for entry in call.types):
        yield f"{call.name}: rule 4: it has fewer arguments"
