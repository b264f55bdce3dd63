/* Emits classic BPF instructions, and adds trampolines for jumps that are too far. */
#include "assembler.h"

/*
 * This is one less than an offset can hold, since the trampoline of the branch's other arm may
 * still come between.
 */
#define REACH (UINT8_MAX - 1)

static asc_label emit(struct asc_assembler *assembler, struct sock_filter instruction) {
    if (++assembler->length <= BPF_MAXINSNS)
        *asc_instruction(assembler, assembler->length) = instruction;
    return assembler->length;
}

/* Emits a copy of `target` if that is a return, and otherwise an unconditional jump to it. */
static asc_label emit_trampoline(struct asc_assembler *assembler, asc_label target) {
    if (target <= BPF_MAXINSNS && BPF_CLASS(asc_instruction(assembler, target)->code) == BPF_RET)
        return emit(assembler, *asc_instruction(assembler, target));
    return emit(assembler,
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, assembler->length - target));
}

static asc_label within_reach(struct asc_assembler *assembler, asc_label target) {
    if (assembler->length - target <= REACH)
        return target;
    for (size_t i = 0; i < assembler->trampoline_count && i < ASC_COUNT(assembler->trampolines);
         i++)
        if (assembler->trampolines[i].target == target &&
            assembler->length - assembler->trampolines[i].label <= REACH)
            return assembler->trampolines[i].label;

    size_t slot = assembler->trampoline_count++ % ASC_COUNT(assembler->trampolines);
    assembler->trampolines[slot].target = target;
    return assembler->trampolines[slot].label = emit_trampoline(assembler, target);
}

asc_label asc_emit_return(struct asc_assembler *assembler, uint32_t action) {
    return emit(assembler, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
}

asc_label asc_emit_load(struct asc_assembler *assembler, uint32_t offset, asc_label next) {
    if (next != assembler->length)
        emit_trampoline(assembler, next);
    return emit(assembler, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

asc_label asc_emit_branch(struct asc_assembler *assembler, uint16_t test, uint32_t operand,
                          asc_label taken, asc_label otherwise) {
    taken = within_reach(assembler, taken);
    otherwise = within_reach(assembler, otherwise);
    return emit(assembler, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, operand,
                                                        (uint8_t)(assembler->length - taken),
                                                        (uint8_t)(assembler->length - otherwise)));
}
