"""Parses a system call as asc-tandem reports it, and formats it in the style of strace."""

import json
import signal
import socket
from dataclasses import dataclass
from typing import Any

from policygen.syscalls.symbolic import spell_all
from policygen.syscalls.table import BY_NUMBER, Constraint, name_of

# asc-tandem reports a fault and an rdtsc instruction as calls with these numbers.
_FAULT, _CLOCK = 0x10000, 0x10001
_SHOWN_BYTES = 48
_SHOWN_FIELDS = 6
_NUMBERS = ("number", "address", "token", "room")
_ADDRESSES = {0: "NULL", 1: "SIG_IGN"}
_AT_FDCWD = -100
_LOWEST_ADDRESS = 0x10000


def quote(content: bytes, limit: int = _SHOWN_BYTES) -> str:
    text = json.dumps(content[:limit].decode("latin-1")).replace("\\u00", "\\x")
    return text + (f"... ({len(content):,} bytes)" if len(content) > limit else "")


def _socket_address(content: bytes) -> str:
    family, port = int.from_bytes(content[:2], "little"), int.from_bytes(content[2:4], "big")
    if family == socket.AF_INET and len(content) >= 8:
        return f"{socket.inet_ntoa(content[4:8])}:{port}"
    if family == socket.AF_INET6 and len(content) >= 24:
        return f"[{socket.inet_ntop(family, content[8:24])}]:{port}"
    return quote(content[2:] if family == socket.AF_UNIX else content, 108)


@dataclass(frozen=True)
class Field:
    """One value in an argument. An argument that points to a structure or an array has several."""

    kind: str
    content: bytes

    @property
    def number(self) -> int | None:
        return (
            int.from_bytes(self.content, "little", signed=True) if self.kind in _NUMBERS else None
        )

    def __str__(self) -> str:
        if self.kind == "address":
            return _ADDRESSES.get(self.number or 0, "<address>")
        if self.kind in ("token", "unreadable"):
            return f"<{self.kind}>"
        if self.kind == "room":
            return f"<room for {self.number:,} bytes>"
        limit = 4096 if self.kind == "string" else _SHOWN_BYTES
        return quote(self.content, limit) if self.number is None else str(self.number)


@dataclass(frozen=True)
class Call:
    number: int
    arguments: dict[int, tuple[Field, ...]]

    @staticmethod
    def from_json(call: dict[str, Any]) -> "Call":
        arguments: dict[int, list[Field]] = {}
        for position, kind, content in call["fields"]:
            field = Field(kind, bytes.fromhex(content))
            if kind == "token":
                # A token may be a number or an address, and addresses differ between two runs.
                is_small = 0 <= (field.number or 0) < _LOWEST_ADDRESS
                field = Field("number", field.content) if is_small else Field(kind, b"")
            arguments.setdefault(position, []).append(field)
        return Call(call["number"], {p: tuple(arguments[p]) for p in sorted(arguments)})

    @property
    def name(self) -> str:
        return {_FAULT: "fault", _CLOCK: "rdtsc"}.get(self.number) or name_of(self.number)

    def _format_argument(self, position: int) -> str:
        first, *others = fields = self.arguments[position]
        kinds = BY_NUMBER[self.number].arguments if self.number in BY_NUMBER else ()
        kind = kinds[position] if position < len(kinds) else ""
        if others:
            shown = [str(field) for field in fields[:_SHOWN_FIELDS]]
            if len(fields) > _SHOWN_FIELDS:
                shown.append("...")
            return f"{{{', '.join(shown)}}}"
        if kind == "address" and first.kind == "bytes":
            return _socket_address(first.content)
        if first.kind != "number" or first.number is None:
            return str(first)
        if self.number == _FAULT and first.number in signal.valid_signals():
            return signal.Signals(first.number).name
        if kind == "fd":
            return "AT_FDCWD" if first.number == _AT_FDCWD else str(first)
        bits = 64 if kind == "long" else 32
        named = spell_all(self.number, (Constraint(position, bits, (first.number % 2**bits,)),))
        (word,) = named[str(position)]
        return str(first) if word.startswith("0x") else word

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(self._format_argument, self.arguments))})"
