"""Computes all the values that a register can have, over every path through Ghidra's SSA form."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from policygen.arch.values import mask_of
from policygen.ghidra.byte_ranges import Part, source_of, whole
from policygen.ghidra.export import Graph
from policygen.ghidra.memory import ConstantMemory
from policygen.ghidra.operations import TESTS, Values, apply, numbers, union
from policygen.ghidra.reduced import Address, Argument, Contents, Reduced, Result, Source

_WORD = 8

# This gives what the function at an address returns, from its arguments by register.
ResultOf: TypeAlias = Callable[[int, Mapping[int, Values]], Values]


@dataclass(frozen=True)
class Decompiled:
    """A function's reduced copy, and the decompiler's data flow graph of that copy."""

    reduced: Reduced
    graph: Graph

    def stored_at(self, stores: Iterable[int]) -> list[Part]:
        """Returns the values that these stores write. An unreachable store has none."""
        nodes = (node for store in stores for node in self.graph.stores.get(store, ()))
        return [whole(self.graph, node) for node in nodes]

    def source(self, index: int) -> Source | None:
        """Returns what a load in the reduced copy stands for, or None if that is unknown."""
        node = self.graph.nodes[index]
        is_load = node.operation == "LOAD" and node.size == _WORD
        return self.reduced.sources.get(node.number) if is_load else None

    def depends_on(self, part: Part) -> list[Part]:
        """Returns the values from which this one is computed."""
        node = self.graph.nodes[part.node]
        if node.operation == "MULTIEQUAL":
            return [source_of(self.graph, part._replace(node=index)) for index in node.inputs]
        if part.size < node.size:
            return [Part(part.node, 0, node.size)]
        match self.source(part.node):
            case Contents(pointer):
                return self.stored_at([pointer])
            case Result(instruction):
                return self.stored_at(self.reduced.probes[instruction].values())
        inputs = [whole(self.graph, index) for index in node.inputs]
        cancels = node.operation in ("INT_XOR", "INT_SUB") and inputs[0] == inputs[1]
        return [] if cancels or node.operation in TESTS else inputs


class Evaluation:
    """Evaluates one function for one set of arguments."""

    def __init__(
        self,
        function: Decompiled,
        memory: ConstantMemory,
        arguments: Mapping[int, Values],
        result_of: ResultOf,
    ) -> None:
        self._function, self._memory = function, memory
        self._arguments, self._result_of = arguments, result_of
        self._inputs: dict[Part, list[Part]] = {}
        self._values: dict[Part, Values] = {}

    def stored_at(self, stores: Iterable[int]) -> Values:
        """Returns all that these stores can write, by growing empty sets to a fixed point."""
        stores = list(stores)
        users = self._discover(self._function.stored_at(stores))
        self._values |= dict.fromkeys(users, frozenset())
        pending = dict.fromkeys(users)
        while pending:
            part, _ = pending.popitem()
            if (old := self._values[part]) is not None:
                self._values[part] = union(old, self._compute(part))
                if self._values[part] != old:
                    pending |= dict.fromkeys(users[part])
        return self._so_far(stores)

    def _discover(self, roots: list[Part]) -> dict[Part, list[Part]]:
        """Maps each value that the roots need, and that is not yet computed, to its users."""
        users: dict[Part, list[Part]] = {root: [] for root in roots if root not in self._values}
        pending = list(users)
        for user in pending:
            self._inputs[user] = self._function.depends_on(user)
            for part in self._inputs[user]:
                if part not in self._values:
                    if part not in users:
                        pending.append(part)
                    users.setdefault(part, []).append(user)
        return users

    def _so_far(self, stores: Iterable[int]) -> Values:
        return union(*(self._values[part] for part in self._function.stored_at(stores)))

    def _compute(self, part: Part) -> Values:
        node = self._function.graph.nodes[part.node]
        inputs = [self._values[source] for source in self._inputs[part]]
        if node.operation == "MULTIEQUAL":
            return union(*inputs)
        if frozenset() in inputs:
            return frozenset()
        if part.size < node.size:
            shifted = (number >> 8 * part.offset for number in numbers(inputs[0]) or ())
            return frozenset(number & mask_of(part.size) for number in shifted) or None
        match self._function.source(part.node):
            case Address() as address:
                return frozenset([address])
            case Argument(register):
                return self._arguments.get(register)
            case Contents() as contents:
                return self._load(contents)
            case Result(instruction, callee):
                stores = self._function.reduced.probes[instruction]
                arguments = {r: self._so_far([store]) or None for r, store in stores.items()}
                return self._result_of(callee, arguments) or None
        if node.operation == "CONSTANT":
            return frozenset([node.number]) if node.size <= _WORD else None
        if node.operation in TESTS:
            return frozenset([0, 1])
        if node.inputs and not inputs:  # x ^ x or x - x
            return frozenset([0])
        return apply(node.operation, node.size, inputs, [p.size for p in self._inputs[part]])

    def _load(self, contents: Contents) -> Values:
        """Returns what a load reads, if every address that it may use is in constant memory."""
        found = set()
        for pointer in self._so_far([contents.pointer]) or ():
            if isinstance(pointer, int) and not self._memory.is_fixed:
                return None
            address = pointer.offset if isinstance(pointer, Address) else pointer
            if (data := self._memory.read(address, contents.size)) is None:
                return None
            number = int.from_bytes(data, "little", signed=contents.signed)
            found.add(number & mask_of(contents.width))
        return frozenset(found) or None
