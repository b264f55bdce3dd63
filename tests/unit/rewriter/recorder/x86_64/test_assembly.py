"""A stub's code has the right distances, and its rows follow the stack pointer."""

import pytest

from rewriter.recorder.x86_64.assembly import RIP_RELATIVE, Assembly, AssemblyError, decode, text_of


def test_distances_lead_to_their_targets():
    code = Assembly(0x5000)
    code.emit(f"lea rsi, {RIP_RELATIVE}", 0x5107)
    code.branch("call", 0x1000)
    texts = [text_of(instruction) for instruction in decode(bytes(code.code), code.start)]
    assert texts == ["lea rsi, [rip + 0x100]", "call 0x1000"]


def test_a_target_beyond_32_bits_is_refused():
    with pytest.raises(AssemblyError, match="2 GiB"):
        Assembly(0).branch("jmp", 1 << 32)


def test_each_row_has_the_depth_before_its_instruction():
    code = Assembly(0)
    code.move_stack(128)
    code.push("rdi")
    code.pop("rdi")
    code.move_stack(-128)
    assert ([row.depth for row in code.rows], code.depth) == ([0, 128, 136, 128], 0)
