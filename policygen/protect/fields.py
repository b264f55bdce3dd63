"""Locates a part of a global variable, such as `session.rules[2].deny`, through DWARF."""

import re
from collections.abc import Iterator
from math import prod
from typing import Any

from elftools.dwarf.dwarf_expr import DWARFExprParser

from policygen.elf.file import ElfFile
from policygen.elf.lines import read_dwarf
from policygen.errors import AscError
from policygen.metapolicy.document import Line, suggestion

PATH = re.compile(r"(?P<variable>[\w:]+)(?P<steps>(?:\.\w+|\[\d+\])+)")
_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_ALIASES = {f"DW_TAG_{kind}" for kind in ("typedef", "const_type", "volatile_type", "atomic_type")}
_ADDRESS_OPERATIONS = ("DW_OP_addr", "DW_OP_addrx")


def _value(entry: Any, attribute: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return default if found is None else found.value


def _name(entry: Any) -> str:
    return str(_value(entry, "name", b"").decode(errors="replace"))


def _type_of(entry: Any) -> Any:
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    return _type_of(kind) if kind.tag in _ALIASES else kind


def _dimensions(kind: Any) -> list[int]:
    bounds = (c for c in kind.iter_children() if c.tag == "DW_TAG_subrange_type")
    return [_value(bound, "count", _value(bound, "upper_bound", -1) + 1) for bound in bounds]


def _size_of(kind: Any) -> int:
    if kind.tag == "DW_TAG_array_type":
        return prod(_dimensions(kind)) * _size_of(_type_of(kind))
    return int(_value(kind, "byte_size", 8))  # clang gives pointer types no size


def _members(kind: Any, offset: int = 0) -> Iterator[tuple[Any, int]]:
    """Yields a structure's members and offsets, including those of bases and anonymous members."""
    for member in kind.iter_children():
        if member.tag in ("DW_TAG_member", "DW_TAG_inheritance"):
            position = offset + _value(member, "data_member_location", 0)
            is_unnamed = not _name(member)
            yield from _members(_type_of(member), position) if is_unnamed else [(member, position)]


def _descend(kind: Any, address: int, steps: str, line: Line) -> range:
    """Applies steps such as `.rules[2]` to a variable of type `kind`, and returns the extent."""
    dimensions: list[int] = []  # the unindexed dimensions of an array of `kind`
    for name, index in _STEP.findall(steps):
        if kind.tag == "DW_TAG_array_type" and not dimensions:
            kind, dimensions = _type_of(kind), _dimensions(kind)
        if kind.tag == "DW_TAG_pointer_type" and not dimensions:
            raise line.error(
                "this leads through a pointer, and so to no fixed place,",
                "list the loads and stores, or use asc_trace.h",
            )
        if index:
            if not dimensions or int(index) >= dimensions[0]:
                raise line.error(f"there is no element [{index}]", "correct the index")
            dimensions = dimensions[1:]
            address += int(index) * prod(dimensions) * _size_of(kind)
            continue
        members = {} if dimensions else {_name(m): (m, at) for m, at in _members(kind)}
        if name not in members:
            others = f"the fields are {', '.join(members)}" if members else "it has no fields"
            raise line.error(f"there is no field `{name}`", suggestion(name, members, others))
        member, offset = members[name]
        if _value(member, "bit_size"):
            raise line.error(f"`{name}` is a bit field", "name its bytes by address and size")
        kind, address = _type_of(member), address + offset
    return range(address, address + prod(dimensions) * _size_of(kind))


def _variables(dwarf: Any, name: str) -> Iterator[tuple[Any, int]]:
    """Yields the type and the address of each variable of this name that has a fixed address."""
    for unit in dwarf.iter_CUs():
        for entry in unit.iter_DIEs():
            location = _value(entry, "location") if entry.tag == "DW_TAG_variable" else None
            if not isinstance(location, list):
                continue
            for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
                entry = entry.get_DIE_from_attribute(link) if link in entry.attributes else entry
            if _name(entry) != name.rpartition(":")[2]:
                continue
            operations = DWARFExprParser(unit.structs).parse_expr(location)
            if len(operations) == 1 and operations[0].op_name in _ADDRESS_OPERATIONS:
                (argument,), is_index = operations[0].args, operations[0].op_name != "DW_OP_addr"
                yield _type_of(entry), dwarf.get_addr(unit, argument) if is_index else argument


def find_field(elf: ElfFile, variable: str, steps: str, line: Line) -> set[range]:
    """Returns the field's extent in each variable that has this name."""
    try:
        if not (dwarf := read_dwarf(elf)):
            raise line.error(
                f"a field needs debug information, and {elf.path.name} has none,",
                "build it with -g, install its debug package, or give an address and a size",
            )
        found = {_descend(kind, at, steps, line) for kind, at in _variables(dwarf, variable)}
    except AscError:
        raise
    # pyelftools raises many kinds of exception on damaged input.
    except Exception as error:
        raise line.error(
            f"the debug information of {elf.path.name} can't be read ({error!r})",
            "give an address and a size",
        ) from error
    if not found:
        raise line.error(
            f"the debug information has no global `{variable}` at one address",
            "check the name; the compiler may also have split the variable or removed it",
        )
    return found
