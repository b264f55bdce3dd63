"""Works out how to get from a return address to its function's caller."""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from elftools.dwarf.callframe import FDE, CallFrameInfo
from elftools.dwarf.structs import DWARFStructs

from policygen.arch.functions import Function
from policygen.arch.interface import ISA
from policygen.arch.summaries import State
from policygen.arch.unwinding import Frame
from policygen.elf.frames import eh_frame
from policygen.program.modules import Module

_GNU_ARGS_SIZE = 0x2E


def _rows(fde: Any) -> list[dict[Any, Any]]:
    # DW_CFA_GNU_args_size matters only to exceptions, and pyelftools can't interpret it.
    fde.instructions = [i for i in fde.instructions if i.opcode != _GNU_ARGS_SIZE]
    try:
        return list(fde.get_decoded().table)
    except Exception:  # pyelftools raises many kinds of exception on damaged input
        return []


class Unwinder:
    """Derives unwinding rules from .eh_frame, or from the data flow where that is missing.

    musl, for example, has no .eh_frame for most of its code.
    """

    def __init__(self, module: Module) -> None:
        self._module = module

    def frame_at(self, function: Function, address: int, may_analyse: bool = True) -> Frame | None:
        entries = self._entries
        index = bisect_right(entries, address - 1, key=lambda fde: fde["initial_location"]) - 1
        fde = entries[index] if index >= 0 else None
        if fde and address <= fde["initial_location"] + fde["address_range"]:
            rows = [row for row in _rows(fde) if row["pc"] < address]
            return ISA.frame_from_row(rows[-1], address) if rows else None
        state = self._states(function).get(address) if may_analyse else None
        return state.frame(function, address) if state else None

    def frames(self, functions: Iterable[tuple[Function, bool]]) -> Iterator[Frame]:
        """Yields the rules for the calls in these functions, merging neighbours that are equal.

        The flag beside each function says whether it is worth a data flow analysis.
        """
        for function, may_analyse in functions:
            run: Frame | None = None
            for address in ISA.return_addresses(self._module.elf, function):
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
        return {text.next_address(a): s for a, s in calls.items()} | dict(summary.sites)

    @cached_property
    def _entries(self) -> list[Any]:
        data, address = eh_frame(self._module.elf)
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        try:
            entries = CallFrameInfo(
                io.BytesIO(data), len(data), address, structs, True
            ).get_entries()
            described = [entry for entry in entries if isinstance(entry, FDE)]
        except Exception:  # pyelftools raises many kinds of exception on damaged input
            return []
        return sorted(described, key=lambda fde: fde["initial_location"])
