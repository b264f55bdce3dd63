/*
 * Switches between the translator and translated code. machine_x86_64.h describes the functions.
 * Nothing here touches the program's stack, because even its unused part is compared.
 */
    .intel_syntax noprefix

#define VECTORS machine
#define GENERAL (machine + 2688)
#define FLAGS (GENERAL + 128)
#define STORE_SIZE (machine + 2852)
#define STORE (machine + 2856)
#define STORE_INSTRUCTION (machine + 2864)
#define SPILLED_RAX (machine + 2880)

#define X87_SSE_AVX_AND_AVX512 0xe7
#define AVX 4

.macro function name
    .globl \name
\name:
.endm

.macro with_components instruction, image
    mov eax, [rip + components]
    xor edx, edx
    \instruction \image
.endm

    .bss
    .balign 16
    .skip 1 << 18
stack_end:
own_stack: .skip 8
program_stack: .skip 8
code_entry: .skip 8
function components
    .skip 4

    .section .rodata
usual_mxcsr: .long 0x1f80

    .text
function start
    lea rsp, [rip + stack_end]
    xor ecx, ecx
    xgetbv
    and eax, X87_SSE_AVX_AND_AVX512
    mov [rip + components], eax
    call save_vectors
    call replay_epoch

function adopt_vectors
    with_components xrstor64, [rdi]
save_vectors:
    with_components xsave64, [rip + VECTORS]
    ldmxcsr [rip + usual_mxcsr]
    test al, AVX
    jz 1f
    vzeroupper
1:  ret

function enter_code
    .irp register, rbx, rbp, r12, r13, r14, r15
    push \register
    .endr
    mov [rip + own_stack], rsp
    mov [rip + code_entry], rdi
    with_components xrstor64, [rip + VECTORS]
    push qword ptr [rip + FLAGS]
    popfq
    .set at, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    mov \register, [rip + GENERAL + at]
    .set at, at + 8
    .endr
    jmp [rip + code_entry]

function leave_code
    .set at, 0
    .irp register, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    mov [rip + GENERAL + at], \register
    .set at, at + 8
    .endr
    mov rsp, [rip + own_stack]
    pushfq
    pop qword ptr [rip + FLAGS]
    cld
    .irp register, r15, r14, r13, r12, rbp, rbx
    pop \register
    .endr
    jmp save_vectors

/* secret_scan uses no vector register and no string instruction, so that state needs no saving. */
function after_store
    mov [rip + program_stack], rsp
    mov rsp, [rip + own_stack]
    push rax
    lahf
    seto al
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r11
    push \register
    .endr
    mov rdi, [rip + STORE]
    mov esi, [rip + STORE_SIZE]
    mov rdx, [rip + STORE_INSTRUCTION]
    call secret_scan
    .irp register, r11, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    pop \register
    .endr
    add al, 127
    sahf
    pop rax
    mov rsp, [rip + program_stack]
    jmp rax

/* If the load faults, the tracer resumes the clone at after_fault, which returns false for it. */
function try_read
    movzx eax, byte ptr [rdi]
    mov eax, 1
    ret

function after_fault
    lea rax, [rip + try_read]
    cmp rax, rdi
    jne 1f
    xor eax, eax
    ret
1:  lea rsp, [rip + stack_end]
    cld
    call report_fault

.macro test_runner name, move, kind
function \name
    .irp row, 0, 1, 2, 3
    \move \kind\row, [rdi + 64 + 64 * \row]
    .endr
    call run_with_general
    .irp row, 0, 1, 2, 3
    \move [rdi + 64 + 64 * \row], \kind\row
    .endr
    .ifnc \kind, xmm
    vzeroupper
    .endif
    ret
.endm

run_with_general:
    .set at, 320
    .irp register, rax, rcx, rdx, r8
    mov \register, [rdi + at]
    .set at, at + 8
    .endr
    call rsi
    .set at, 320
    .irp register, rax, rcx, rdx, r8
    mov [rdi + at], \register
    .set at, at + 8
    .endr
    ret

test_runner run_with_xmm, movups, xmm
test_runner run_with_ymm, vmovups, ymm
test_runner run_with_zmm, vmovups, zmm

function system_call
    mov r10, rcx
    mov rax, [rsp + 8]
    syscall
    ret

function memcpy
    mov rax, rdi
    mov rcx, rdx
    rep movsb
    ret

function memset
    mov r8, rdi
    mov eax, esi
    mov rcx, rdx
    rep stosb
    mov rax, r8
    ret

    .section .note.GNU-stack, "", @progbits
