    .intel_syntax noprefix

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

/* Calls a C function on rdi and rsi, and returns its result in rdi. All else is kept but rsi. */
.macro gate function
    .globl \function\()_gate
    .hidden \function\()_gate
\function\()_gate:
    .cfi_startproc
    .irp register, rax, rcx, rdx, r8, r9, r10, r11
    save \register
    .endr
    /* Several times faster than pushf and popf. */
    lahf
    seto al
    push rax
    .cfi_adjust_cfa_offset 8
    call \function
    mov rdi, rax
    pop rax
    .cfi_adjust_cfa_offset -8
    add al, 0x7f
    sahf
    .irp register, r11, r10, r9, r8, rdx, rcx, rax
    restore \register
    .endr
    ret
    .cfi_endproc
.endm

    .text
    gate record
    gate hook

    .globl recorder_call, recorder_site
    .hidden recorder_call, recorder_site
recorder_call:
    .cfi_startproc
    mov r10, rcx
    mov rax, [rsp + 8]
    syscall
recorder_site:
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
