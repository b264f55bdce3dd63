"""Writes unwinding data for stubs, since a signal may interrupt a thread inside one.

A stub is described as a function that its original instruction has called. The unwinder then goes
on with that instruction's own rules and exception table.
"""

import struct
from collections.abc import Sequence

from rewriter.recorder.unwind_index import PC_RELATIVE_32
from rewriter.recorder.x86_64.assembly import Row

_RCX, _RSP, _RIP = 2, 7, 16
_ADVANCE, _DEFINE_FRAME, _FRAME_OFFSET, _VALUE_EXPRESSION = 0x40, 0x0C, 0x0E, 0x16
_DEREFERENCE, _PLUS_CONSTANT, _REGISTER_PLUS = 0x06, 0x23, 0x70
_ROWS_PER_ENTRY = 64
# The CIE holds the version, the augmentation, both alignments, the return address's column, the
# encoding of addresses, and the initial rule for the frame.
_CIE = bytes([1, *b"zR\0", 1, 0x78, _RIP, 1, PC_RELATIVE_32, _DEFINE_FRAME, _RSP, 0])


def _leb128(value: int) -> bytes:
    """Encodes signed LEB128, which is also valid unsigned LEB128 if the value is not negative."""
    low, rest = value & 0x7F, value >> 7
    return bytes([low]) if rest == -(low >> 6) else bytes([low | 0x80]) + _leb128(rest)


def _entry(body: bytes) -> bytes:
    padded = body + bytes(-(len(body) + 4) % 8)
    return struct.pack("<I", len(padded)) + padded


def _rule(row: Row, pointer: int, bias_slot: int | None) -> bytes:
    """Returns the CFA instructions for a row, given that rip holds `pointer`.

    The return address is the origin plus one, since unwinders look up the byte before it.
    """
    if row.origin is None:
        expression = bytes([_REGISTER_PLUS + _RCX]) + _leb128(1)
    elif bias_slot is None:
        expression = bytes([_REGISTER_PLUS + _RIP]) + _leb128(row.origin + 1 - pointer)
    else:
        expression = bytes([_REGISTER_PLUS + _RIP]) + _leb128(bias_slot - pointer)
        expression += bytes([_DEREFERENCE, _PLUS_CONSTANT]) + _leb128(row.origin + 1)
    offset = bytes([_FRAME_OFFSET]) + _leb128(row.depth)
    return offset + bytes([_VALUE_EXPRESSION, _RIP, len(expression)]) + expression


def _program(rows: Sequence[Row], bias_slot: int | None) -> bytes:
    program = bytearray()
    for row in rows:
        program += _rule(row, row.address, bias_slot)
        if row.is_call:
            program += bytes([_ADVANCE + 1]) + _rule(row, row.address + row.size, bias_slot)
        program.append(_ADVANCE + row.size - row.is_call)
    return bytes(program)


class Frames:
    """Builds a separate .eh_frame for the stubs."""

    def __init__(self, address: int) -> None:
        self._address, self._content = address, bytearray(_entry(bytes(4) + _CIE))

    def add(self, rows: Sequence[Row], bias_slot: int | None = None) -> None:
        """Adds FDEs for these rows. Each covers only a few, since an unwinder reads it linearly."""
        for first in range(0, len(rows), _ROWS_PER_ENTRY):
            some, position = rows[first : first + _ROWS_PER_ENTRY], len(self._content)
            start = some[0].address - (self._address + position + 8)
            size = sum(row.size for row in some)
            head = struct.pack("<IiIB", position + 4, start, size, 0)
            self._content += _entry(head + _program(some, bias_slot))

    def __bytes__(self) -> bytes:
        return bytes(self._content) + bytes(4)
