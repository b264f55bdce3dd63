"""How to get from a return address to its function's caller."""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from elftools.dwarf.callframe import FDE, CallFrameInfo, RegisterRule
from elftools.dwarf.structs import DWARFStructs
from iced_x86 import FlowControl

from policygen.arch.values import Incoming, StackAddress
from policygen.arch.x86_64.lift import RBP, RSP
from policygen.arch.x86_64.machine import FIRST_ARGUMENT, State
from policygen.arch.x86_64.references import decode
from policygen.elf.frames import eh_frame
from policygen.facts import Function
from policygen.policy.rules import Frame
from policygen.program.modules import Module

# DWARF's numbers.
_FRAME_POINTER, _STACK_POINTER, _RETURN_ADDRESS = 6, 7, 16
_GNU_ARGS_SIZE = 0x2E
_CALLS = (FlowControl.CALL, FlowControl.INDIRECT_CALL)  # the decoder counts `syscall` too


def _rows(fde: Any) -> list[dict[Any, Any]]:
    # It only matters to exceptions, and pyelftools can't interpret it.
    fde.instructions = [i for i in fde.instructions if i.opcode != _GNU_ARGS_SIZE]
    try:
        return list(fde.get_decoded().table)
    except Exception:  # it has no one exception for damage
        return []


def _from_row(row: dict[Any, Any], address: int) -> Frame | None:
    base, back, saved = row["cfa"], row.get(_RETURN_ADDRESS), row.get(_FRAME_POINTER)
    if (
        base.reg not in (_FRAME_POINTER, _STACK_POINTER)
        or base.expr
        or not back
        or (back.type, back.arg) != (RegisterRule.OFFSET, -FIRST_ARGUMENT)
    ):
        return None
    offset = saved.arg if saved and saved.type == RegisterRule.OFFSET else 0
    return Frame(address, address, base.reg == _FRAME_POINTER, base.offset, offset)


def _from_state(state: State, function: Function, address: int) -> Frame | None:
    top = next(iter(state.registers[RSP]))
    if not isinstance(top, StackAddress) or top.entry not in function.entries:
        return None
    original = frozenset([Incoming(top.entry, RBP)])
    saved = [
        a.offset - FIRST_ARGUMENT for a, (_, value) in state.slots.items() if value == original
    ]
    return Frame(address, address, False, FIRST_ARGUMENT - top.offset, saved[0] if saved else 0)


class Unwinder:
    """By .eh_frame where it covers the code. Elsewhere, as in musl, by the data flow."""

    def __init__(self, module: Module) -> None:
        self._module = module

    def frame_at(self, function: Function, address: int, may_analyse: bool = True) -> Frame | None:
        entries = self._entries
        index = bisect_right(entries, address - 1, key=lambda fde: fde["initial_location"]) - 1
        fde = entries[index] if index >= 0 else None
        if fde and address <= fde["initial_location"] + fde["address_range"]:
            rows = [row for row in _rows(fde) if row["pc"] < address]
            return _from_row(rows[-1], address) if rows else None
        state = self._states(function).get(address) if may_analyse else None
        return _from_state(state, function, address) if state else None

    def frames(self, functions: Iterable[tuple[Function, bool]]) -> Iterator[Frame]:
        """For each call of these functions, in order. Each says if it is worth the data flow."""
        for function, may_analyse in functions:
            code = decode(self._module.elf, function.start, function.end)
            run: Frame | None = None
            for address in [i.next_ip for i in code if i.flow_control in _CALLS]:
                frame = self.frame_at(function, address, may_analyse)
                if run and frame and replace(run, first=address, last=address) == frame:
                    frame = replace(run, last=address)
                elif run:
                    yield run
                run = frame
            if run:
                yield run

    def _states(self, function: Function) -> dict[int, State]:
        summary, text = self._module.summary(function), self._module.text
        calls = {t.address: t.state for transfers in summary.transfers.values() for t in transfers}
        calls |= summary.computed_calls
        return {text.instruction_at(a).next_ip: s for a, s in calls.items()} | summary.sites

    @cached_property
    def _entries(self) -> list[Any]:
        data, address = eh_frame(self._module.elf)
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        try:
            entries = CallFrameInfo(
                io.BytesIO(data), len(data), address, structs, True
            ).get_entries()
            described = [entry for entry in entries if isinstance(entry, FDE)]
        except Exception:  # pyelftools has no one exception for damage
            return []
        return sorted(described, key=lambda fde: fde["initial_location"])
