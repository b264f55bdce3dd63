"""Stretches of data whose pointers count only once something reachable names them.

A stripped file doesn't say where an object ends, and code may run on from any address that it
names. So data is cut only where a symbol, the C++ ABI or glibc's source vouches for the bounds.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from policygen.elf.dynamic import Target
from policygen.elf.file import SHF_ALLOC, SHT_PROGBITS, ElfFile
from policygen.elf.linkage import Linkage
from policygen.facts import known_libraries
from policygen.facts.partition import Partition

_WORD = 8
_TABLE_ALIGNMENT = 16  # The ABI gives it to arrays of that size, and gcc to structures too.
_CONSTANTS, _VARIABLES, _PLAIN_CONSTANTS = ".data.rel.ro", ".data", ".rodata"
_CLASS_TYPE_INFO = ("__class_type_info", "__si_class_type_info", "__vmi_class_type_info")
_TYPE_INFO_VTABLES = tuple(f"_ZTVN10__cxxabiv1{len(name)}{name}E@" for name in _CLASS_TYPE_INFO)


def _extent(elf: ElfFile, name: str) -> range:
    section = elf.section(name)
    is_loaded = section and section.type == SHT_PROGBITS and section.flags & SHF_ALLOC
    return range(section.addr, section.addr + section.size) if section and is_loaded else range(0)


def _within(addresses: list[int], extent: range) -> list[int]:
    return addresses[bisect_left(addresses, extent.start) : bisect_left(addresses, extent.stop)]


def _offset_tables(elf: ElfFile, names: list[int]) -> Iterator[tuple[int, set[int]]]:
    """clang turns a table of pointers to constants into one of offsets, which has no relocation."""
    plain, constants = _extent(elf, _PLAIN_CONSTANTS), _extent(elf, _CONSTANTS)
    for table, end in pairwise([*_within(names, plain), plain.stop]):
        targets = set()
        for entry in range(table, end, 4) if table % 4 == 0 else ():
            target = table + int.from_bytes(elf.read(entry, 4), "little", signed=True)
            if target in constants:
                targets.add(target)
            elif target not in plain or table <= target < end:
                break
        if targets:
            yield table, targets


class _BoundsFinder:
    def __init__(self, elf: ElfFile, linkage: Linkage, partition: Partition) -> None:
        self._elf, self._linkage, self._partition = elf, linkage, partition
        self._pointers, self._constants = linkage.pointers, _extent(elf, _CONSTANTS)
        relocated = (*linkage.pointers.values(), *linkage.slots.values())
        by_code = (sweep.references.pointers for sweep in partition.sweeps)
        names = sorted({t for t in relocated if isinstance(t, int)}.union(*by_code))
        self.offset_tables = dict(_offset_tables(elf, names))
        self._names = sorted(set(names).union(*self.offset_tables.values()))
        imports = {t.partition("@")[0] for t in relocated if isinstance(t, str)}
        # The exports that the file itself is seen to reach by name.
        self.bound = {a for name in imports for a in linkage.exports.get(name, {}).values()}

    def _pooled_pointers(self) -> set[int]:
        """gcc stores several pointers at once by loading each from a pool of constants.

        glibc's tables of functions are static, so a compiler folds any direct read of those.
        """
        loaded = (sweep.references.vector_loads for sweep in self._partition.sweeps)
        return {a for a in set().union(*loaded) if a in self._constants and self._is_function(a)}

    def glibc_tables(self) -> Iterator[range]:
        """Each begins at an address that something names, and has a shape from glibc's source."""
        pooled = self._pooled_pointers()
        yield from (range(address, address + _WORD) for address in pooled)
        for name, shape in known_libraries.GLIBC_TABLES.items():
            section = _extent(self._elf, name)
            words = section[::_WORD]
            letters = "".join("?" if word in pooled else self._letter_for(word) for word in words)
            names = _within(self._names, section)
            for earlier, start in zip([None, *names], names, strict=False):
                table = shape.match(letters, words.index(start)) if start in words else None
                if table and not self._may_be_a_member(start, earlier):
                    yield range(start, start + _WORD * len(table[0]))

    def _may_be_a_member(self, address: int, earlier_name: int | None) -> bool:
        """Whether the address may lie inside an object that begins at the name before it.

        A table is aligned, and an object that held no pointer would not be in these sections.
        """
        if earlier_name is None:
            return False
        has_pointer = any(word in self._pointers for word in range(earlier_name, address))
        return address % _TABLE_ALIGNMENT != 0 or not has_pointer

    def _letter_for(self, address: int) -> str:
        if address in self._pointers:
            return "f" if self._is_function(address) else "d"
        return "0" if self._is_zero(address) else "?"

    def exported(self) -> Iterator[range]:
        """Another file may define these in their place, so their own library reaches them by name.

        A program's always win, so its code may name them by any address.
        """
        dependencies = self._linkage.dependencies
        if dependencies.marked_as_program or (self._elf.interpreter and not dependencies.soname):
            return
        variables = _extent(self._elf, _VARIABLES)
        for address, size in self._linkage.exported_data.items():
            extent = range(address, address + size)
            is_ordinary = address in self._constants or (
                address in variables and address in self.bound
            )
            if is_ordinary and not _within(self._names, range(extent.start, extent.stop + 1)):
                yield extent

    def vtables(self) -> Iterator[range]:
        """Code names the first function of each, which follows a zero and the class's type."""
        types = {
            address
            for address, target in self._pointers.items()
            if isinstance(target, str) and target.startswith(_TYPE_INFO_VTABLES)
        }
        firsts = {
            name
            for name in _within(self._names, self._constants)
            if self._pointers.get(name - _WORD) in types and self._is_zero(name - 2 * _WORD)
        }
        neighbours = {first - 2 * _WORD for first in firsts} | types | {self._constants.stop}
        for first in firsts:
            start, end = first - 2 * _WORD, self._end_of_functions(first)
            # Offsets of virtual bases come before the zero.
            while start - _WORD in self._constants and start - _WORD not in self._pointers:
                start -= _WORD
            # Another name means that an object follows, which only looks like more functions.
            is_crowded = _within(self._names, range(first + 1, end + (end not in neighbours)))
            if not is_crowded and not self._has_secondary_vtable(first, end):
                yield range(start, end)

    def _has_secondary_vtable(self, first: int, end: int) -> bool:
        """Each further base has a table of the same type, from which code may count back."""
        while end in self._constants and end not in self._pointers:
            end += _WORD
        return self._pointers.get(end) == self._pointers[first - _WORD]

    def _end_of_functions(self, first: int) -> int:
        """An abstract class has zeros in place of its destructors."""
        end = address = first
        while address in self._constants and (self._is_zero(address) or self._is_function(address)):
            address += _WORD
            end = address if address - _WORD in self._pointers else end
        return end

    def _is_function(self, address: int) -> bool:
        target = self._pointers.get(address)
        if isinstance(target, str):
            return not target.startswith(("_ZTI", "_ZTV"))
        return target is not None and self._partition.sweep_at(target) is not None

    def _is_zero(self, address: int) -> bool:
        return address not in self._pointers and self._elf.word(address) == 0


class DataObjects:
    """Each goes by one address inside it. The constants that are left over are one more object."""

    def __init__(self, elf: ElfFile, linkage: Linkage, partition: Partition, cuts: bool) -> None:
        self._extents: list[range] = []
        self._partition = partition
        self._constants = self._plain = self._variables = range(0)
        self._offset_tables: dict[int, set[int]] = {}
        aliased: list[int] = []  # their library may use them under a hidden name
        if cuts and linkage.dependencies.soname == known_libraries.GLIBC:
            self._extents = _disjoint(_BoundsFinder(elf, linkage, partition).glibc_tables())
        elif cuts:
            finder = _BoundsFinder(elf, linkage, partition)
            exported = list(finder.exported())
            self._extents = _disjoint([*exported, *finder.vtables()])
            aliased = [extent.start for extent in exported if extent.start not in finder.bound]
            self._offset_tables = finder.offset_tables
            self._constants, self._plain = _extent(elf, _CONSTANTS), _extent(elf, _PLAIN_CONSTANTS)
            start = max(_extent(elf, _VARIABLES).start, self._constants.stop + 1)
            self._variables = range(start, max(load.vaddr + load.memsz for load in elf.loads) + 1)
        self._starts = [extent.start for extent in self._extents]
        self.rest: int | None = None
        left_over = (a for a in linkage.pointers if a in self._constants and not self.holding(a))
        self.rest = min(left_over, default=None)
        # What an address near the constants leads to, besides the rest itself.
        self.reached_with_rest = {start for start in map(self.holding, aliased) if start}

    def holding(self, address: int) -> int | None:
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address in self._extents[index]:
            return self._starts[index]
        return self.rest if address in self._constants else None

    def reached_by(self, pointers: Iterable[int], accesses: Iterable[int] = ()) -> set[Target]:
        found = {self.holding(address) for address in (*pointers, *accesses)}
        if self._constants and any(map(self._may_mean_constants, pointers)):
            found |= {self.rest} if self.rest else self.reached_with_rest
        return {address for address in found if address is not None}

    def _may_mean_constants(self, address: int) -> bool:
        """Compilers also name the end of an array, and places far before its start."""
        if address in self._plain or address in self._variables:
            return address in self._offset_tables
        sweep = self._partition.sweep_at(address)
        return not sweep or sweep.function.start != address


def _disjoint(extents: Iterable[range]) -> list[range]:
    """Those that overlap become one."""
    merged: list[range] = []
    for extent in sorted(filter(None, extents), key=lambda extent: extent.start):
        if merged and extent.start < merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, extent.stop))
        else:
            merged.append(extent)
    return merged
