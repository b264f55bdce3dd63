/* Compiles asc_evades_rules to BPF. */
#include "guards.h"

#include <linux/errno.h>

#include "core/abi_x86_64.h"
#include "core/interception.h"

bool asc_evades_rules(const struct asc_call *call) {
    /* This header inspects nothing, since there is no argument buffer to protect. */
    static const struct asc_header guarded = {.flags = ASC_FLAG_GUARDED};
    return asc_is_bypass(&guarded, call);
}

/* A probe has minus one as its descriptor, or zero as its fifth argument, depending on the call. */
static bool evades_with(uint32_t number, uint32_t descriptor, uint64_t fifth) {
    return asc_evades_rules(
        &(struct asc_call){.number = number, .arguments = {[0] = descriptor, [4] = fifth}});
}

asc_label asc_guard_call(struct asc_compiler *compiler, uint32_t number, asc_label next) {
    if (!evades_with(number, 0, 1))
        return next;
    asc_label refuse = compiler->policy->header->flags & ASC_FLAG_KILL_DENIED
                           ? asc_emit_verdict(compiler, ASC_VIOLATES_BYPASS)
                           : asc_emit_return(&compiler->assembler, SECCOMP_RET_ERRNO | EACCES);
    if (!evades_with(number, UINT32_MAX, 1))
        return asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, UINT32_MAX, next, refuse);
    if (evades_with(number, 0, 0))
        return refuse;
    next = asc_emit_test(compiler, ASC_ARGUMENT(4) + ASC_HIGH_WORD, BPF_JEQ, 0, next, refuse);
    return asc_emit_test(compiler, ASC_ARGUMENT(4), BPF_JEQ, 0, next, refuse);
}

asc_label asc_guard_child(struct asc_compiler *compiler, asc_label next) {
    struct asc_assembler *assembler = &compiler->assembler;
    asc_label foreign = asc_emit_verdict(compiler, ASC_VIOLATES_ABI);
    asc_label chain = asc_emit_branch(assembler, BPF_JEQ, UINT32_MAX, next, foreign);
    chain = asc_emit_branch(assembler, BPF_JSET, ASC_FOREIGN_NUMBER_BIT, chain, next);
    for (uint32_t number = 0; number < ASC_NUMBER_COUNT; number++) {
        const struct asc_guard *of_rings = asc_guard_for(number, false, false);
        asc_label own = of_rings ? asc_emit_verdict(compiler, of_rings->verdict)
                                 : asc_guard_call(compiler, number, next);
        if (own != next)
            chain = asc_emit_branch(assembler, BPF_JEQ, number, own, chain);
    }
    return asc_emit_test(compiler, ASC_FIELD(arch), BPF_JEQ, ASC_NATIVE_ARCHITECTURE,
                         asc_emit_load(assembler, ASC_FIELD(nr), chain), foreign);
}
