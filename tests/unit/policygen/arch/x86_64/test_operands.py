"""What an instruction does with its memory operand, and whether a stub can log that."""

import pytest
from iced_x86 import Decoder

from policygen.arch.accesses import Operand
from policygen.arch.x86_64.operands import fixed_address, memory_operand


def decode(text):
    return Decoder(64, bytes.fromhex(text), ip=0x1000).decode()


CASES = {
    "mov eax, [rdi]": ("8b07", Operand(4, loads=True, stores=False, is_recordable=True)),
    "mov [rdi], rax": ("488907", Operand(8, loads=False, stores=True, is_recordable=True)),
    "cmpxchg [rdi], ecx": ("0fb10f", Operand(4, loads=True, stores=True, is_recordable=True)),
    "xchg [rdi], rdi": ("48873f", Operand(8, loads=True, stores=True, is_recordable=False)),
    "mov eax, fs:[rdi]": ("648b07", Operand(4, loads=True, stores=False, is_recordable=False)),
    "bt [rdi], eax": ("0fa307", Operand(4, loads=True, stores=False, is_recordable=False)),
    "lea rax, [rdi]": ("488d07", None),
}


@pytest.mark.parametrize("case", CASES)
def test_memory_operand(case):
    code, expected = CASES[case]
    assert memory_operand(decode(code)) == expected


def test_a_fixed_address_depends_on_no_register_or_segment():
    assert fixed_address(decode("8b0510000000")) == 0x1016  # mov eax, [rip + 16]
    assert fixed_address(decode("8b4710")) is None  # mov eax, [rdi + 16]
    assert fixed_address(decode("648b042528000000")) is None  # mov eax, fs:[0x28]
