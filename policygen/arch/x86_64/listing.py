"""A file's instructions with their predecessors, decoded one function at a time on demand."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from iced_x86 import Code, Instruction, Register

from policygen.arch.functions import CodeMap, Function
from policygen.arch.x86_64.flow import DISPATCH, Flow, Text, is_call, walk


@dataclass(eq=False)
class Body:
    """A function with its control flow graph."""

    function: Function
    flow: Flow

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = defaultdict(list)
        for address, successors in self.flow.successors.items():
            for successor in successors:
                found[successor].append(address)
        return dict(found)

    @cached_property
    def indirect_entries(self) -> set[int]:
        """The addresses that control reaches from a table, an unwinder, a return or the kernel."""
        instructions = self.flow.instructions.values()
        resumed = {i.next_ip for i in instructions if is_call(i) or i.code == Code.SYSCALL}
        return resumed.union(self.flow.hidden_entries, *self.function.labels.values())

    def sole_predecessor(self, address: int) -> Instruction | None:
        """Returns the instruction just before this one, if control can arrive in no other way."""
        ways = self.predecessors.get(address, ())
        if len(ways) != 1 or address in self.indirect_entries or address in self.function.entries:
            return None
        before = self.flow.instructions.get(ways[0])
        return before if before is not None and before.next_ip == address else None

    @cached_property
    def may_use_red_zone(self) -> bool:
        instructions = self.flow.instructions.values()
        bases = (Register.RSP,) if any(map(is_call, instructions)) else (Register.RSP, Register.RBP)
        return any(i.memory_base in bases and i.memory_displacement >> 63 for i in instructions)


class Listing:
    def __init__(self, text: Text, code_map: CodeMap) -> None:
        self.text, self.code_map = text, code_map
        self._bodies: dict[int, Body] = {}

    def body_at(self, address: int) -> Body | None:
        if not (function := self.code_map.function_at(address)):
            return None
        if function.start not in self._bodies:
            self._bodies[function.start] = Body(function, walk(self.text, function))
        return self._bodies[function.start]

    def instruction_at(self, address: int) -> Instruction | None:
        body = self.body_at(address)
        return body.flow.instructions.get(address) if body else None

    def instructions(self) -> Iterator[Instruction]:
        for function in self.code_map.functions:
            if body := self.body_at(function.start):
                yield from body.flow.instructions.values()

    def labels_of(self, address: int) -> list[int]:
        body = self.body_at(address)
        return body.flow.successors.get(DISPATCH, []) if body else []

    def is_taken(self, address: int) -> bool:
        holders = (*self.code_map.functions, *self.code_map.data_objects.values())
        exported = (versions.values() for versions in self.code_map.exports.values())
        return (
            address in self.code_map.roots
            or any(address in holder.takes for holder in holders)
            or any(address in addresses for addresses in exported)
        )

    def outside_predecessors(self, address: int) -> list[int]:
        """Returns the instructions of other functions that call, jump to or fall into `address`."""
        callers = (self.body_at(f.start) for f in self.code_map.functions if address in f.calls)
        return [
            source
            for body in filter(None, callers)
            for source, targets in body.flow.transfers.items()
            if address in targets
        ]

    def predecessors_of(self, address: int) -> list[int] | None:
        """Returns the instructions that may run just before this one, or None if unsure."""
        body = self.body_at(address)
        if not body or address in body.indirect_entries:
            return None
        ways = body.predecessors.get(address, [])
        if address not in body.function.entries:
            return ways
        outside = [self.text.instruction_at(a) for a in self.outside_predecessors(address)]
        is_hidden = self.is_taken(address) or address == self.text.elf.header.entry
        if is_hidden or any(is_call(i) or i.is_jmp_near_indirect for i in outside):
            return None
        return ways + [instruction.ip for instruction in outside]
