"""Finds code addresses in data: switch tables, and pointers in a program at a fixed address."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import product

from policygen.arch.functions import Sweep
from policygen.elf.file import PF_X, ElfFile
from policygen.facts.partition import Partition


def _data_ranges(elf: ElfFile) -> Iterator[range]:
    """Yields the loaded bytes that may be data. Without sections, that is all of them."""
    for load in elf.loads:
        position, end = load.vaddr, load.vaddr + load.filesz
        for code in elf.code_ranges if elf.sections and load.flags & PF_X else ():
            if position <= code.start < end:
                yield range(position, code.start)
                position = code.stop
        yield range(position, end)


def words_within(elf: ElfFile, low: int, high: int) -> dict[int, int]:
    """Returns, by address, each word of data in [low, high). Unaligned words count too."""
    found: dict[int, int] = {}
    for data in _data_ranges(elf):
        content = elf.read(data.start, len(data))
        for shift in range(min(8, len(content))):
            words = array("Q", content[shift : len(content) - (len(content) - shift) % 8])
            start = data.start + shift
            found |= {start + 8 * i: word for i, word in enumerate(words) if low <= word < high}
    return found


def words_into_code(elf: ElfFile) -> dict[int, int]:
    code = elf.code_ranges
    return words_within(elf, code[0].start, code[-1].stop) if code else {}


class SwitchTables:
    """Reads switch tables.

    None records its length, so this reads too much rather than too little.
    """

    def __init__(self, elf: ElfFile, partition: Partition, pointers: dict[int, int]) -> None:
        self._elf, self._partition, self._pointers = elf, partition, pointers
        self._named = sorted(
            set().union(*(s.references.pointers | s.references.accesses for s in partition.sweeps))
        )
        self._called = sorted(set().union(*(s.references.calls for s in partition.sweeps)))
        # The addresses of table entries that only their own function uses, and that are no roots.
        self.explained: set[int] = set()

    def targets(self, sweep: Sweep) -> Iterator[tuple[int, int]]:
        """Yields each table that the function refers to, with each address that it may lead to."""
        references = sweep.references
        # Offsets count from the table, or from a label whose address the function takes.
        labels = [p for p in references.pointers if self._may_be_label(sweep, p)]
        for table in references.pointers:
            for base in (table, *labels):
                yield from ((table, target) for target in self._offsets(sweep, table, base))
        indexed = references.accesses if references.computed_jump else ()
        for table, label in product(indexed, labels):
            yield from ((table, target) for target in self._offsets(sweep, table, label))
        for table in references.pointers | references.accesses if references.computed_jump else ():
            yield from ((table, target) for target in self._addresses(sweep, table))

    def _may_be_label(self, sweep: Sweep, address: int) -> bool:
        """Whether the address may be a label of this function.

        Code without known bounds has been cut at its labels, so a label may start another piece.
        """
        if sweep.function.has_known_bounds or not sweep.references.computed_jump:
            return address in sweep.function
        piece = self._partition.sweep_at(address)
        # Nothing calls into the middle of a function, so it ends before the next that is called.
        own, other = (bisect_right(self._called, a) for a in (sweep.function.start, address))
        return piece is not None and not piece.function.has_known_bounds and own == other

    def _offsets(self, sweep: Sweep, table: int, base: int) -> Iterator[int]:
        """Yields the targets of a table of 32-bit offsets from `base`."""
        index = bisect_right(self._named, table)
        next_named = self._named[index] if index < len(self._named) else 1 << 64
        address = table
        while len(entry := self._elf.read(address, 4)) == 4:
            target = base + int.from_bytes(entry, "little", signed=True)
            is_own = target in sweep.function
            # Past the next address that code names, this is probably another function's table.
            if not (is_own or address < next_named) or not self._partition.sweep_at(target):
                return
            if target in self._partition.instructions:
                yield target
            elif not is_own or address >= next_named:
                return
            address += 4

    def _addresses(self, sweep: Sweep, address: int) -> Iterator[int]:
        """Yields the function's own labels from a table of absolute addresses."""
        function = sweep.function
        while (target := self._pointers.get(address)) is not None:
            # Anything else, a pointer to this very function included, stays a root.
            if function.start < target < function.end:
                # Code without known bounds may be several functions, and the target may start one
                # of them.
                if function.has_known_bounds:
                    self.explained.add(address)
                yield target
            elif not self._partition.sweep_at(target):
                return
            address += 8
