"""Finds the registers that a system call's number or scalar arguments may come from.

The decompiler is slow, so it gets only the functions that have such a register.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from policygen.arch.functions import Function, Site
from policygen.arch.interface import ISA, MachineCode
from policygen.arch.summaries import Summary
from policygen.arch.values import Incoming, Value
from policygen.elf.dynamic import Target
from policygen.facts import Facts
from policygen.syscalls.table import BY_NUMBER, NUMBERS

# Each file is analysed alone, so libc's wrappers are recognised by name. Missing one only makes the
# policy less tight.
_DECORATION = re.compile(r"^_+|(64)?(_2|_chk)?(@.*)?$")
_SAME_ARGUMENTS = {"send": "sendto", "recv": "recvfrom", "waitpid": "wait4"}

Query = tuple[int, int]  # an instruction's address, and a register


def _site_registers(site: Site) -> set[int]:
    if site.numbers is None:
        return {ISA.number_register, *ISA.system_call_arguments}
    calls = filter(None, (BY_NUMBER.get(number & 0xFFFFFFFF) for number in site.numbers))
    positions = (position for call in calls for position in call.scalar_arguments())
    return {ISA.number_register, *(ISA.system_call_arguments[position] for position in positions)}


def _wrapper_registers(symbol: str) -> set[int]:
    name = _DECORATION.sub("", symbol)
    if name == "syscall":
        return set(ISA.c_arguments)
    number = NUMBERS.get(_SAME_ARGUMENTS.get(name, name))
    positions = () if number is None else BY_NUMBER[number].scalar_arguments()
    return {ISA.c_arguments[position] for position in positions}


class _Search:
    """Works from the system call sites out to their callers, as the built-in analysis does."""

    def __init__(self, text: MachineCode, facts: Facts) -> None:
        self._text = text
        self._passed_to: dict[Target, set[int]] = defaultdict(set)
        self._callers: dict[Target, list[Function]] = defaultdict(list)
        self._summaries: dict[int, Summary] = {}
        # A Go callee preserves no register, and Go passes much on the stack.
        functions = [f for f in facts.functions if f.start not in facts.go.code]
        self._pending = {function.start: function for function in functions if function.sites}
        for function in functions:
            for target in function.calls:
                self._callers[target].append(function)
        for symbol in [target for target in self._callers if isinstance(target, str)]:
            self._ask_callers(symbol, _wrapper_registers(symbol))

    def run(self) -> dict[int, set[Query]]:
        queries: dict[int, set[Query]] = defaultdict(set)
        while self._pending:
            start, function = self._pending.popitem()
            for query, value in self._values_in(function):
                # The built-in engine follows such a value into the callers, which know it best.
                received = [p for p in value if isinstance(p, Incoming)]
                for argument in received:
                    if argument.register in ISA.c_arguments:
                        self._ask_callers(argument.entry, {argument.register})
                if not received:
                    queries[start].add(query)
        return queries

    def _values_in(self, function: Function) -> Iterator[tuple[Query, Value]]:
        if function.start not in self._summaries:
            self._summaries[function.start] = self._text.summarise(function)
        summary = self._summaries[function.start]
        for site in function.sites:
            for register in _site_registers(site):
                yield (site.instruction, register), summary.sites[site.address].registers[register]
        for target, transfers in summary.transfers.items():
            for transfer in transfers:
                for register in list(self._passed_to[target]):
                    yield (transfer.address, register), transfer.state.registers[register]

    def _ask_callers(self, target: Target, registers: set[int]) -> None:
        if not registers <= self._passed_to[target]:
            self._passed_to[target] |= registers
            self._pending |= {caller.start: caller for caller in self._callers[target]}


def find_queries(text: MachineCode, facts: Facts) -> dict[int, set[Query]]:
    """Returns the registers to ask Ghidra about, keyed by the start of their function."""
    return _Search(text, facts).run()
