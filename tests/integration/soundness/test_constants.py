"""The constants that the analysis derives for arguments are those that the processor computes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.assembly import build

WIDE, NARROW = ["rdi", "rsi", "rbx", "rdx"], ["edi", "esi", "ebx", "edx"]
BYTES = ["dil", "sil", "bl", "dl"]
INSTRUCTIONS = st.one_of(
    st.builds("{} {}, {}".format, st.sampled_from(names), st.sampled_from(registers), source)
    for registers in (WIDE, NARROW, BYTES)
    for names, source in [
        (["mov", "add", "sub", "and", "or", "xor", "xchg", "adc"], st.sampled_from(registers)),
        (["mov", "add", "and", "or", "xor"], st.integers(-128, 127)),
        (["shl", "shr", "sar", "rol"], st.integers(0, 70)),
    ]
) | st.sampled_from(
    [
        "movsxd rdi, esi",
        "movzx esi, bl",
        "movsx rsi, dl",
        "cmovs edi, ebx",
        "cmove rsi, rdx",
        "lea esi, [rdi + rbx * 2 - 9]",
        "imul edi, esi, -3",
        "neg rsi",
        "push rdi; pop rsi",
        "mov [rsp - 16], rbx; mov [rsp - 16], esi; mov rdi, [rsp - 16]",
        "mov [rsp - 16], rdx; mov esi, [rsp - 12]",
        "js 1f; not edi; 1:",
    ]
)


@settings(max_examples=40)
@given(st.lists(st.lists(INSTRUCTIONS, max_size=6), min_size=10, max_size=10))
def test_the_processor_agrees_with_every_constant(shared_lab, blocks):
    """pkey_alloc takes two 64-bit arguments, so the filter kills if either was derived wrongly."""
    start = "mov rdi, -2; mov esi, 0x80000001; mov rbx, 0x1234567890; mov edx, 77"
    body = "; ".join("; ".join([start, *block, "mov eax, 330; syscall"]) for block in blocks)
    hardened = shared_lab.harden(build(shared_lab, f"{body}; xor edi, edi"))
    assert shared_lab.run(hardened).status == 0
