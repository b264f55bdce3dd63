"""Reads a row of DWARF's call frame table by x86-64's register numbers."""

from collections.abc import Mapping
from typing import Any

from elftools.dwarf.callframe import RegisterRule

from policygen.arch.unwinding import Frame
from policygen.arch.x86_64.machine import FIRST_ARGUMENT

# These are DWARF's numbers for rbp, rsp and the return address.
_FRAME_POINTER, _STACK_POINTER, _RETURN_ADDRESS = 6, 7, 16


def frame_from_row(row: Mapping[Any, Any], address: int) -> Frame | None:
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
