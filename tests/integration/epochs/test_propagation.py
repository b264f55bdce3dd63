"""
Each case gets a function's address twice, in rdi from a pipe and in rsi from the program itself,
with memory at rdx. The program then calls what the case has left in rax.
"""

import pytest

from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import PROGRAMS, TAINT, harden
from tests.support.requirements import need_processor
from tests.support.results import Result

BOTH = "movq xmm0, rdi; movq xmm1, rsi; punpcklqdq xmm0, xmm1;"  # Only the low half is tainted.
WIDE = "vmovq xmm1, rsi; vpbroadcastq ymm1, xmm1; vmovq xmm0, rdi; vinserti128 ymm0, ymm1, xmm0, 1;"
ZERO = "mov rcx, rdi; sub rcx, rsi;"  # rcx is zero, and tainted.
STORED = "mov [rdx], rdi; mov [rdx+8], rsi;"
MASK = "mov eax, 0xff; kmovd k1, eax;"

TAINTED = {
    "move": "mov rax, rdi",
    "stack": "push rdi; pop rax",
    "memory to stack": STORED + "push [rdx]; pop [rdx+16]; mov rax, [rdx+16]",
    "below the stack": "push rsi; push rdi; pop rax; pop rax; mov rax, [rsp-16]",
    "short push": "push rdi; push si; mov rax, [rsp+2]; add rsp, 10",
    "popped stack pointer": "push rdi; push rsp; push rsi; add rsp, 8; pop rsp; pop rax",
    "moved pointer": STORED + "add rdx, 8; mov rax, [rdx-8]",
    "pointer's lowest byte": "mov [rdx], rsi; mov [rdx+8], rdi; or dl, 8; mov rax, [rdx]",
    "after a scan": "mov rcx, rdi; mov rdi, rdx; mov [rdi], rsi; mov [rdi+8], rcx; scasq;"
    "mov rax, [rdi]",
    "far from a pointer": "mov [rdx], rsi; mov [rdx+5000], rdi; add rdx, 4000; mov rax, [rdx+1000]",
    "before a branch": ZERO + "mov rax, rsi; add rax, rcx; jz 1f; 1:",
    "exchange": "mov rax, rsi; xchg rax, rdi",
    "exchange with memory": STORED + "mov rax, rsi; xchg rax, [rdx]",
    "exchange and add": ZERO + "mov [rdx], rsi; lock xadd [rdx], rcx; mov rax, [rdx]",
    "compare and exchange": "mov [rdx], rsi; mov rax, rsi; cmpxchg [rdx], rdi; mov rax, [rdx]",
    "condition met": "mov rax, rsi; cmp eax, eax; cmove rax, rdi",
    "condition not met": "mov rax, rdi; cmp eax, eax; cmovne rax, rsi",
    "condition on memory": STORED + "mov rax, rsi; cmp eax, eax; cmove rax, [rdx]",
    "one byte": "mov rax, rsi; mov al, dil",
    "high byte": "mov rax, rsi; mov rcx, rdi; mov ah, ch",
    "sum": ZERO + "mov rax, rsi; add rax, rcx",
    "sum in memory": ZERO + "mov [rdx], rsi; add [rdx], rcx; mov rax, [rdx]",
    "address": ZERO + "lea rax, [rsi + 8*rcx]",
    "carry": ZERO + "movzx ecx, cl; add rcx, 1; movzx ecx, ch; lea rax, [rsi + rcx]",
    "sign": ZERO + "movsx ecx, cl; movzx ecx, ch; lea rax, [rsi + rcx]",
    "shift": ZERO + "movzx ecx, cl; shl ecx, 8; movzx ecx, ch; lea rax, [rsi + rcx]",
    "shift count": ZERO + "mov rax, rsi; shl rax, cl",
    "product's upper half": ZERO + "mov eax, 1; mul rcx; lea rax, [rsi + rdx]",
    "logic": "mov rax, rsi; or rax, rdi",
    "byte order": "movbe [rdx], rdi; mov rax, rsi; mov al, [rdx+7]",
    "string copy": STORED + "mov rsi, rdx; lea rdi, [rdx+64]; mov ecx, 16; rep movsb;"
    "mov rax, [rdx+64]",
    "long string copy": STORED + "mov rsi, rdx; lea rdi, [rdx+40000]; mov ecx, 30000; rep movsb;"
    "mov rax, [rdx+40000]",
    "string pattern": STORED + "mov rsi, rdx; lea rdi, [rdx+8]; mov ecx, 32; rep movsb;"
    "mov rax, [rdx+32]",
    "string copy down": STORED + "lea rsi, [rdx+15]; lea rdi, [rdx+23]; mov ecx, 16; std;"
    "rep movsb; cld; mov rax, [rdx+8]",
    "string fill": "mov rax, rdi; mov rdi, rdx; mov ecx, 5000; rep stosq; mov rax, [rdx+39992]",
    "string load": STORED + "mov rsi, rdx; lodsq",
    "vector's low half": BOTH + "movq rax, xmm0",
    "shuffle": BOTH + "pshufd xmm0, xmm0, 0x4e; movups [rdx], xmm0; mov rax, [rdx+8]",
    "shuffle by a register": BOTH + "mov rax, 0x0706050403020100; movq xmm2, rax;"
    "pshufb xmm0, xmm2; movq rax, xmm0",
    "vector sum": ZERO + "movq xmm0, rcx; movq xmm1, rsi; paddq xmm1, xmm0; movq rax, xmm1",
    "vector comparison": ZERO + "movq xmm0, rcx; pcmpeqb xmm1, xmm1; pcmpeqq xmm1, xmm0;"
    "movq rax, xmm1; add rax, rsi",
    "vector shift count": ZERO + "movq xmm0, rcx; movq xmm1, rsi; psllq xmm1, xmm0; movq rax, xmm1",
    "floating point": "cvtsi2sd xmm0, rdi; cvttsd2si rax, xmm0",
    "x87": STORED + "fild qword ptr [rdx]; fistp qword ptr [rdx+8]; mov rax, [rdx+8]",
    "saved state": BOTH + "fxsave [rdx]; pxor xmm0, xmm0; fxrstor [rdx]; movq rax, xmm0",
    "upper lane (avx2)": WIDE + "vextracti128 xmm2, ymm0, 1; vmovq rax, xmm2",
    "permutation (avx2)": WIDE + "vpermq ymm2, ymm0, 2; vmovq rax, xmm2",
    "gather (avx2)": STORED + "vpxor xmm1, xmm1, xmm1; vpcmpeqb xmm2, xmm2, xmm2;"
    "vpgatherqq xmm0, [rdx + xmm1], xmm2; vmovq rax, xmm0",
    "beside a store by a vector mask (avx2)": STORED + "vpxor xmm1, xmm1, xmm1;"
    "vpmaskmovq [rdx], xmm1, xmm1; mov rax, [rdx]",
    "masked store (avx512bw)": MASK + "vpbroadcastq zmm17, rdi; mov [rdx], rsi;"
    "vmovdqu8 [rdx]%{k1%}, zmm17; mov rax, [rdx]",
    "masked load of words (avx512bw)": MASK + STORED + "mov [rdx+8], rdi;"
    "vmovdqu16 ymm31%{k1%}%{z%}, [rdx]; vpextrq rax, xmm31, 1",
    "masked move of quadwords (avx512bw)": MASK + "vpbroadcastq zmm17, rdi;"
    "vmovdqa64 zmm18%{k1%}, zmm17; vmovdqu64 [rdx], zmm18; mov rax, [rdx+56]",
    "duplicated under a mask (avx512bw)": MASK + "vmovq xmm17, rdi;"
    "vmovddup zmm18%{k1%}, zmm17; vpextrq rax, xmm18, 1",
    "beside a masked store (avx512bw)": MASK + "vpbroadcastq zmm17, rsi; mov [rdx+8], rdi;"
    "vmovdqu8 [rdx]%{k1%}, zmm17; mov rax, [rdx+8]",
}
CLEAN = {
    "overwritten": "mov rax, rdi; mov rax, rsi",
    "beside a moved pointer": STORED + "add rdx, 8; mov rax, [rdx]",
    "exchanged away": "mov rax, rdi; xchg rax, rsi",
    "condition met for the clean": "mov rax, rdi; cmp eax, eax; cmove rax, rsi",
    "condition not met for the tainted": "mov rax, rsi; cmp eax, eax; cmovne rax, rdi",
    "cancelled": "xor edi, edi; lea rax, [rsi + rdi]",
    "widened": ZERO + "movzx ecx, cl; movzx ecx, ch; lea rax, [rsi + rcx]",
    "table": ZERO + "mov [rdx], rsi; mov rax, [rdx + rcx]",
    "neighbour": STORED + "mov [rdx+16], rdi; mov rax, [rdx+8]",
    "other byte of logic": ZERO + "movzx ecx, cl; or ecx, 0; movzx ecx, ch; lea rax, [rsi + rcx]",
    "copied neighbour": STORED + "mov rsi, rdx; lea rdi, [rdx+64]; mov ecx, 16; rep movsb;"
    "mov rax, [rdx+72]",
    "filled": STORED + "mov rax, rsi; mov rdi, rdx; mov ecx, 2; rep stosq; mov rax, [rdx]",
    "vector's high half": BOTH + "pextrq rax, xmm0, 1",
    "shuffled away": BOTH + "pshufd xmm0, xmm0, 0x4e; movq rax, xmm0",
    "shifted out": BOTH + "psrldq xmm0, 8; movq rax, xmm0",
    "aligned": BOTH + "palignr xmm1, xmm0, 8; movq rax, xmm1",
    "high half stored": BOTH + "movhps [rdx], xmm0; mov rax, [rdx]",
    "vector cancelled": BOTH + "pxor xmm0, xmm0; movq rax, xmm0; add rax, rsi",
    "lower lane (avx2)": WIDE + "vmovdqu [rdx], ymm0; mov rax, [rdx+8]",
    "cleared lane (avx2)": WIDE + "vmovq xmm0, rsi; vmovdqu [rdx], ymm0; mov rax, [rdx+16];"
    "add rax, rsi",
    "zeroed by a mask (avx512bw)": MASK + "vpbroadcastq zmm17, rdi; mov [rdx+32], rdi;"
    "vmovdqu32 zmm17%{k1%}%{z%}, [rdx]; vmovdqu64 [rdx], zmm17; mov rax, [rdx+32]; add rax, rsi",
    "past a short masked store (avx512bw)": MASK + "vpbroadcastq zmm17, rdi; mov [rdx+16], rsi;"
    "vmovdqu64 [rdx]%{k1%}, xmm17; mov rax, [rdx+16]",
    "masked out (avx512bw)": MASK + "vpbroadcastq zmm17, rdi; mov [rdx+8], rsi;"
    "vmovdqu8 [rdx]%{k1%}, zmm17; mov rax, [rdx+8]",
}
CASES = TAINTED | CLEAN
# These are functions in taint_routes.c.
TAINTED_ROUTES = (
    "socket",
    "mapping",
    "scattered",
    "signal",
    "remapping",
    "child",
    "new_epoch",
    "frame",
)
TAINTED_ROUTES += ("messages", "queue", "grown_mapping", "reread_mapping", "rest_of_page")
TAINTED_ROUTES += ("border_from_above", "border_from_below")
CLEAN_ROUTES = ("unmapping", "discarding", "result")


@pytest.fixture(scope="module")
def original(shared_lab):
    cases = (
        f'case {number}: asm volatile("{code}" : "=a"(result), "+D"(tainted), "+S"(clean), '
        '"+d"(memory) : : "rcx", "xmm0", "xmm1", "xmm2", "memory"); break;'
        for number, code in enumerate(CASES.values())
    )
    shared_lab.write("cases.h", "\n".join(cases))
    flags = ("-masm=intel", "-mno-red-zone", "-D_GNU_SOURCE", f"-I{shared_lab.directory}")
    return shared_lab.compile(PROGRAMS / "taint_routes.c", *flags)


@pytest.fixture(scope="module", params=["logged", "sequential"])
def hardened(shared_lab, original, request):
    return harden(shared_lab, original, TAINT, mode=request.param)


def argument_for(name):
    if feature := name.partition("(")[2].rstrip(")"):
        need_processor(feature)
    return str(list(CASES).index(name)) if name in CASES else name


@pytest.mark.parametrize("name", [*TAINTED, *TAINTED_ROUTES])
def test_taint_gets_through(shared_lab, original, hardened, name):
    assert shared_lab.run(original, argument_for(name)) == Result(0, "called\n", "")
    result = shared_lab.run(hardened, argument_for(name))
    assert (result.out, "input has decided" in result.err) == ("", True), result
    if name != "child":
        assert_stopped(result)


@pytest.mark.parametrize("name", [*CLEAN, *CLEAN_ROUTES])
def test_clean_data_raises_no_alarm(shared_lab, original, hardened, name):
    assert shared_lab.same(original, hardened, argument_for(name)) == "called\n"
