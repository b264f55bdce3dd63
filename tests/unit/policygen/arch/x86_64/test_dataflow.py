"""Small functions in assembly, and what the analysis makes of their one system call."""

import pytest

from policygen.analyse import analyse
from policygen.elf.file import read_elf
from policygen.facts.cache import FactCache
from policygen.metapolicy.language import MetaPolicy
from tests.support.assembly import build

ANY = {None}


def grants_of(lab, body, *flags):
    program = read_elf(build(lab, body, *flags))
    grants = analyse(program, MetaPolicy(), FactCache(lab / "facts")).policy.objects[0].grants
    return [grant for grant in grants if grant.number != 60]


CASES = {
    "a join is a union": ("mov eax, 39; test edi, edi; je 1f; mov eax, 102; 1: syscall", {39, 102}),
    "a conditional move": ("mov eax, 39; mov ecx, 102; cmovne eax, ecx; syscall", {39, 102}),
    "arithmetic": ("mov ecx, 25; lea eax, [rcx * 4 + 4]; sub eax, 2; syscall", {102}),
    "a flag as a number": ("xor eax, eax; test edi, edi; setg al; add eax, 38; syscall", {38, 39}),
    "a flag that is widened": ("setg cl; movzx eax, cl; add eax, 38; syscall", {38, 39}),
    "a carry as a mask": ("cmp edi, 1; sbb eax, eax; and eax, 63; add eax, 39; syscall", {39, 102}),
    "a few bits of anything": ("mov eax, [rdi]; and eax, 2; or eax, 37; syscall", {37, 39}),
    "a byte register": ("xor eax, eax; mov al, 39; syscall", {39}),
    "a high byte": ("mov eax, 39; mov ah, 1; syscall", ANY),
    "a register known from a test": ("mov rax, [rdi]; test rax, rax; jne 1f; syscall; 1:", {0}),
    "the other side of that test": ("mov rax, [rdi]; test rax, rax; je 1f; syscall; 1:", ANY),
    "a counting loop": ("xor ebx, ebx; 1: mov eax, ebx; syscall; inc ebx; jmp 1b", ANY),
    "a call keeps rbx": ("mov ebx, 39; call other; mov eax, ebx; syscall", {39}),
    "a call clobbers r8": ("mov r8d, 39; call other; mov eax, r8d; syscall", ANY),
    "a call that never returns": ("mov eax, 39; je 1f; call fatal; 1: syscall", {39}),
    "an instruction with hidden outputs": ("mov eax, 39; rdtscp; syscall", ANY),
    "a private stack slot": ("push 39; call other; pop rax; syscall", {39}),
    "a slot whose address escapes": ("push 39; mov rdi, rsp; call other; pop rax; syscall", ANY),
    "a slot that is partly overwritten": ("push 39; mov [rsp + 1], cl; pop rax; syscall", ANY),
    "a slot under an indexed store": ("push 39; mov [rsp + rcx], rdx; pop rax; syscall", ANY),
    "a slot under a string store": ("push 39; mov rdi, rsp; rep stosb; pop rax; syscall", ANY),
    "a slot that setjmp may see again": (
        "push 39; call other; mov rax, [rsp]; syscall; mov qword ptr [rsp], 102; pop rax",
        ANY,
    ),
    "a wrapper's callers": (
        "mov edi, 39; call 1f; mov edi, 102; jmp 1f; .cfi_endproc; .cfi_startproc;"
        "1: mov eax, edi; syscall",
        {39, 102},
    ),
    "a number passed on the stack": (
        "push 39; call 1f; pop rax; ret; .cfi_endproc; 1: .cfi_startproc;"
        "mov rax, [rsp + 8]; syscall",
        {39},
    ),
    "a wrapper called through a register": (
        "lea rbx, [rip + 1f]; mov edi, 39; call rbx; ret; .cfi_endproc; 1: .cfi_startproc;"
        "mov eax, edi; syscall",
        {39},
    ),
    "a wrapper whose address is stored": (
        "lea rbx, [rip + 1f]; mov [rsi], rbx; mov edi, 39; call rbx; ret; .cfi_endproc;"
        "1: .cfi_startproc; mov eax, edi; syscall",
        ANY,
    ),
    "a switch that lands between the load and the call": (
        "mov eax, 102; lea rdx, [rip + 3f]; movsxd rcx, dword ptr [rdx + rdi * 4]; add rcx, rdx;"
        "jmp rcx; 1: mov eax, 39; 2: syscall; ret; .section .rodata; 3: .long 1b - 3b, 2b - 3b;"
        ".text",
        {39, 102},
    ),
    "a computed jump with no table": ("jmp rdi; mov eax, 39; syscall", {39}),
    "a jump into an instruction": ("jmp 1f + 1; 1: .byte 0xe9; mov eax, 39; syscall", {39}),
    "a wait is continued under another number": ("mov eax, 35; syscall", {35, 219}),
    "code that nothing reaches": (
        "ret; .cfi_endproc; .cfi_startproc; mov eax, 39; syscall",
        set(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_numbers(lab, case):
    body, expected = CASES[case]
    assert {grant.number for grant in grants_of(lab, body)} == expected


@pytest.mark.parametrize(
    "reference",
    ["mov edi, offset 1f", ".data; .quad 1f; .text", ".data; .byte 0; .quad 1f; .text"],
    ids=["immediate", "word", "packed"],
)
def test_pointers_in_a_program_at_a_fixed_address(lab, reference):
    body = f"{reference}; ret; .cfi_endproc; 1: .cfi_startproc; mov eax, 39; syscall"
    assert [grant.number for grant in grants_of(lab, body, "-static", "-s")] == [39]


def test_only_scalars_are_constrained_and_an_address_is_no_constant(lab):
    body = "xor edi, edi; lea rsi, [rip + other]; mov rdx, -1; mov eax, 10; syscall"
    (mprotect,) = grants_of(lab, body)
    assert [(c.argument, c.bits, c.values) for c in mprotect.constraints] == [(2, 64, (2**64 - 1,))]
