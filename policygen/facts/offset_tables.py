"""Finds tables that hold functions as 32-bit offsets, which no relocation reveals.

A relative vtable is one example. Any code that gets a table's address may call what is in it, so
whatever refers to the table counts as taking those functions.
"""

import struct
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator

from policygen.arch.interface import MachineCode
from policygen.facts.partition import Partition

_ENTRY = struct.Struct("<i")
_CHUNK = 256
# The offsets in these sections lead to every function, but nothing calls through them.
_UNWIND_SECTIONS = (".eh_frame", ".eh_frame_hdr")
# An entry below this may be a flag, a size or the offset of a base class.
_LEAST_OFFSET = 4096
# A vtable's first slots are zero where its functions are pure or deleted.
_MAX_EMPTY_SLOTS = 32
# This many entries in a row may be no functions. The offsets of virtual bases form such gaps
# between a class's vtables, and data may refer to the start of each vtable.
_MAX_GAP = 128


def _next_after(address: int, addresses: list[int]) -> int:
    index = bisect_right(addresses, address)
    return addresses[index] if index < len(addresses) else 1 << 64


class OffsetTables:
    def __init__(
        self, text: MachineCode, partition: Partition, named_by_data: Iterable[int]
    ) -> None:
        self._text, self._partition = text, partition
        self._named = sorted(set().union(*(s.references.pointers for s in partition.sweeps)))
        self._named_by_data = sorted(named_by_data)
        sections = filter(None, map(text.elf.section, _UNWIND_SECTIONS))
        self._unwind_data = [range(s.addr, s.addr + s.size) for s in sections]
        self._functions: dict[int, frozenset[int]] = {}

    def functions_in(self, addresses: Iterable[int]) -> set[int]:
        """Returns the functions in the tables that begin at any of these addresses."""
        found: set[int] = set()
        for address in addresses:
            if address not in self._functions:
                is_table = self._may_be_table(address)
                self._functions[address] = frozenset(self._read(address) if is_table else ())
            found |= self._functions[address]
        return found

    def _may_be_table(self, address: int) -> bool:
        return not (
            address % _ENTRY.size
            or self._is_in_bounded_function(address)
            or any(address in extent for extent in self._unwind_data)
        )

    def _read(self, table: int) -> Iterator[int]:
        """Yields a table's functions.

        An offset may count from the table, from its own entry, or from the first slot of its
        vtable.

        No table records its length, so reading stops at an implausible entry. Past the next address
        that code refers to, it stops at the first entry that is no function. Past the next address
        that data refers to, a long gap stops it too. Otherwise each row of a table of numbers would
        be read on through all the other rows.
        """
        next_named = _next_after(table, self._named)
        gap_start = _next_after(table, self._named_by_data)
        empty_slots: deque[int] = deque(maxlen=_MAX_EMPTY_SLOTS)
        bases: set[int] = set()  # the bases with which the last entry led to a function
        for address, offset in self._entries(table):
            if address >= next_named and not (bases and offset):
                return
            if address > gap_start + _MAX_GAP * _ENTRY.size:
                return
            if not offset:
                empty_slots.append(address)
                continue
            candidates = {table, address, *bases, *empty_slots}
            bases = {base for base in candidates if self._is_function(base, offset)}
            empty_slots.clear()
            yield from (base + offset for base in bases)
            if bases:
                gap_start = max(gap_start, address)
            elif abs(offset) >= _LEAST_OFFSET and not self._is_data(address + offset):
                return

    def _entries(self, address: int) -> Iterator[tuple[int, int]]:
        while len(chunk := self._text.elf.read(address, _CHUNK)) >= _ENTRY.size:
            for (offset,) in _ENTRY.iter_unpack(chunk[: len(chunk) - len(chunk) % _ENTRY.size]):
                yield address, offset
                address += _ENTRY.size

    def _is_function(self, base: int, offset: int) -> bool:
        address, partition = base + offset, self._partition
        if address not in partition.instructions or not (sweep := partition.sweep_at(address)):
            return False
        if sweep.function.has_known_bounds:
            return sweep.function.start == address or self._text.resolve_plt(address) != address
        # In code without known bounds, any instruction may begin a function. Small numbers in data
        # among the code would all match, so they don't count.
        return abs(offset) >= _LEAST_OFFSET or not self._text.is_code(base)

    def _is_in_bounded_function(self, address: int) -> bool:
        sweep = self._partition.sweep_at(address)
        return sweep is not None and sweep.function.has_known_bounds

    def _is_data(self, address: int) -> bool:
        is_loaded = any(0 <= address - load.vaddr < load.memsz for load in self._text.elf.loads)
        return is_loaded and not self._text.is_code(address)
