"""Assembles code with Keystone, and checks each instruction by decoding it with Capstone.

Keystone silently truncates wide numbers and misplaces branch targets. So it gets one instruction at
a time, with a dummy for each relative distance, and this module fills in the distances.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import capstone
import keystone

from policygen.errors import AscError

# This stands for the distance to an instruction's target, and forces the 32-bit form.
_DUMMY = "0x7f000000"
RIP_RELATIVE = f"[rip + {_DUMMY}]"
_DISTANCE_SIZE = 4

_assembler = keystone.Ks(keystone.KS_ARCH_X86, keystone.KS_MODE_64)
_decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
_decoder.detail = True


class AssemblyError(AscError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"can't make a stub: {cause}", "leave that variable unprotected")


def decode(code: bytes, address: int) -> list[Any]:
    instructions = list(_decoder.disasm(code, address))
    if (size := sum(instruction.size for instruction in instructions)) != len(code):
        raise AssemblyError(f"Capstone doesn't know the instruction at {address + size:#x}")
    return instructions


def text_of(instruction: Any) -> str:
    return f"{instruction.mnemonic} {instruction.op_str}".strip()


def _normalised(text: str) -> str:
    """Normalises an instruction's text.

    Numbers become hexadecimal, since Keystone may read any number in that base.
    """
    text = re.sub(r"\b(0x[0-9a-f]+|\d+)\b(?!\))", lambda number: hex(int(number[0], 0)), text)
    return re.sub(r"\*0x1\b| \+ 0x0(?=])", "", text)


@cache
def assemble(text: str) -> bytes:
    try:
        code = bytes(_assembler.asm(_normalised(text))[0] or ())
    except keystone.KsError as error:
        raise AssemblyError(f"Keystone doesn't know `{text}`") from error
    if [_normalised(text_of(instruction)) for instruction in decode(code, 0)] != [
        _normalised(text)
    ]:
        raise AssemblyError(f"Keystone makes something else of `{text}`")
    return code


class Row(NamedTuple):
    """What an unwinder needs to know about one instruction of a stub."""

    address: int
    origin: int | None  # the original instruction's address, or None if rcx holds that
    depth: int  # how far the stack pointer is below the original code's
    is_call: bool
    size: int


class Assembly:
    """A buffer of code at a known address, which keeps an unwinding row for each instruction."""

    def __init__(self, address: int) -> None:
        self.start, self.code = address, bytearray()
        self.rows: list[Row] = []
        self.origin: int | None = None
        self.depth = 0

    @property
    def here(self) -> int:
        return self.start + len(self.code)

    def copy(self, code: bytes, pushes: int = 0, is_call: bool = False) -> None:
        """Appends one encoded instruction that lowers the stack pointer by `pushes` bytes."""
        self.rows.append(Row(self.here, self.origin, self.depth, is_call, len(code)))
        self.code += code
        self.depth += pushes

    def emit(self, text: str, target: int | None = None, pushes: int = 0) -> None:
        """Assembles one instruction. With a `target`, its last four bytes must be the distance."""
        self.copy(assemble(text), pushes, is_call=text.startswith("call"))
        if target is not None:
            self.aim(self.here, target)

    def branch(self, mnemonic: str, target: int) -> None:
        self.emit(f"{mnemonic} {_DUMMY}", target)

    def aim(self, end: int, target: int, field: int | None = None) -> None:
        """Points the instruction that ends at `end` to `target`.

        `field` is the address of its distance, if that is not in its last four bytes.
        """
        position = (end - _DISTANCE_SIZE if field is None else field) - self.start
        try:
            distance = (target - end).to_bytes(_DISTANCE_SIZE, "little", signed=True)
        except OverflowError as error:
            raise AssemblyError("the program spans more than the 2 GiB of a jump") from error
        self.code[position : position + _DISTANCE_SIZE] = distance

    def move_stack(self, down: int) -> None:
        """Lowers the stack pointer with `lea`, which unlike `sub` keeps the flags."""
        self.emit(f"lea rsp, [rsp {signed(-down)}]", pushes=down)

    def push(self, *operands: str) -> None:
        for operand in operands:
            self.emit(f"push {operand}", pushes=8)

    def pop(self, *registers: str) -> None:
        for register in registers:
            self.emit(f"pop {register}", pushes=-8)


def signed(number: int) -> str:
    return f"{'-' if number < 0 else '+'} {abs(number):#x}"
