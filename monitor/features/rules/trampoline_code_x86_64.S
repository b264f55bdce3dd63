/*
 * The tracer copies this code into each traced program. r8 points to the call's record. The code
 * changes no flag, uses no stack, and leaves rcx and r11 as `syscall` would.
 */
#include "trampoline.h"

#define ARGUMENT(index) [r8 + RECORD_ARGUMENTS + 8 * index]

    .intel_syntax noprefix
    .section .rodata
    .globl trampoline_code, trampoline_return, trampoline_repeat, trampoline_code_end

.macro restore_arguments
    mov rdi, ARGUMENT(0)
    mov rsi, ARGUMENT(1)
    mov rdx, ARGUMENT(2)
    mov r10, ARGUMENT(3)
.endm

trampoline_code:
    /*
     * To restart a call, the kernel goes back by the two bytes of a `syscall` instruction. Only a
     * jump to a local label is sure to be that short.
     */
    jmp .Lrepeat

trampoline_return:
    .set error, RECORD_ERRORS
.rept MAX_REPORTED_ERRORS
    mov rcx, [r8 + error]
    jrcxz 1f
    lea rcx, [rax + rcx]
    jrcxz .Lrepeat
    .set error, error + 8
.endr
1:  restore_arguments
    mov rcx, [r8 + RECORD_SITE]
    mov r8, ARGUMENT(4)
    notrack jmp rcx

    /* No open takes more than four arguments, so r8 marks the repetition and r9 has its cause. */
trampoline_repeat:
.Lrepeat:
    restore_arguments
    mov r9, rax
    mov eax, [r8 + RECORD_NUMBER]
    mov rcx, [r8 + RECORD_SITE]
    lea rcx, [rcx - 2]
    notrack jmp rcx
trampoline_code_end:

    .section .note.GNU-stack, "", @progbits
