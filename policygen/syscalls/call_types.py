"""Parses the types of the calls' arguments, whose notation structures.txt describes.

The C build imports this too, so it needs the standard library alone.
"""

import re
from dataclasses import dataclass
from typing import TypeAlias

from policygen.syscalls.arch import ABI
from policygen.syscalls.table import Syscall

NUMBER_SIZES = {"byte": 1, "short": 2, "int": 4, "fd": 4, "long": 8}
WORDS = ("unused", "opaque", "handler", "token")
SEQUENCES = ("data", "string", "strings", "sockaddr", "control")

_POINTER = re.compile(
    r"(in|out|inout):(\w+)(?:\[(ret<)?(?:(\d+)|(a|\*a|bits:a|sets:a)([0-5])|\.(\w+))\])?"
)
_CHOICE = re.compile(r"(\w+)\(a([0-5])\)")
_DEFINITION = re.compile(r"^(\w+) = ([\w ]+) \{([^}]*)\}", re.MULTILINE)
_SOURCES = {"a": "argument", "*a": "pointee", "bits:a": "bits", "sets:a": "sets"}


@dataclass(frozen=True)
class Bound:
    """Where the number of elements behind a pointer comes from."""

    source: str  # constant, argument, pointee, bits, sets or field
    key: int | str  # the number, the argument's position or the field's name
    uses_result: bool = False


@dataclass(frozen=True)
class Pointer:
    direction: str
    element: str
    bound: Bound


@dataclass(frozen=True)
class Choice:
    """A type that the argument at position `selector` chooses from a switch."""

    switch: str
    selector: int


# A string names a number, one of `WORDS`, or a structure that is embedded in place.
Type: TypeAlias = str | Pointer | Choice


@dataclass(frozen=True)
class Definition:
    """A structure and its fields, or a switch and its cases."""

    c_type: str
    members: dict[str, Type]
    written: frozenset[str]  # the fields that the kernel writes

    @property
    def is_switch(self) -> bool:
        return self.c_type == "switch"


def parse_type(text: str) -> Type:
    if parts := _CHOICE.fullmatch(text):
        return Choice(parts[1], int(parts[2]))
    if not (parts := _POINTER.fullmatch(text)):
        return text
    direction, element, result, constant, source, position, field = parts.groups()
    if source:
        bound = Bound(_SOURCES[source], int(position), bool(result))
    elif field:
        bound = Bound("field", field, bool(result))
    else:
        bound = Bound("constant", int(constant or 1), bool(result))
    return Pointer(direction, element, bound)


def parse_definitions(text: str) -> dict[str, Definition]:
    definitions = {}
    for name, c_type, body in _DEFINITION.findall(text):
        members = dict(member.split("=") for member in body.split())
        definitions[name] = Definition(
            c_type,
            {key: parse_type(kind.removesuffix("!")) for key, kind in members.items()},
            frozenset(key for key, kind in members.items() if kind.endswith("!")),
        )
    return definitions


def signature(call: Syscall) -> list[Type]:
    """Returns the call's argument types. An untyped `pointer` stays so, and fails the check."""
    given = dict(entry.split("=") for entry in call.types)
    usual = {"path": "in:string", "address": "in:sockaddr[a{}]"}
    return [
        parse_type(given.get(str(position)) or usual.get(kind, kind).format(position + 1))
        for position, kind in enumerate(call.arguments)
    ]


DEFINITIONS = parse_definitions((ABI.TABLES / "structures.txt").read_text())
