/* Puts a zone's tests in front of a policy's filter. They too are emitted backwards. */
#include "zone.h"

#include <linux/errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "children.h"
#include "core/abi_x86_64.h"
#include "cost.h"

#define SITE_LOW ASC_FIELD(instruction_pointer)
#define SITE_HIGH (SITE_LOW + ASC_HIGH_WORD)

/* The filter states its own cost, so this bound stands in for the tests that are still to come. */
#define PREFIX_COST 128

static asc_label fail_with(struct asc_compiler *compiler, size_t error) {
    return asc_emit_return(&compiler->assembler, SECCOMP_RET_ERRNO | (uint32_t)error);
}

static asc_label is_at_or_above(struct asc_compiler *compiler, uint64_t address, asc_label taken,
                                asc_label otherwise) {
    return asc_emit_branch(&compiler->assembler, BPF_JGE, (uint32_t)(address >> 32), taken,
                           otherwise);
}

/* Tests whether the site lies between `first` and the zone's end. */
static asc_label is_up_to_end(struct asc_compiler *compiler, const struct asc_zone *zone,
                              uint64_t first, asc_label inside, asc_label outside) {
    asc_label next = is_at_or_above(compiler, zone->start + ASC_ZONE_SIZE, outside, inside);
    return asc_emit_load(&compiler->assembler, SITE_HIGH,
                         is_at_or_above(compiler, first, next, outside));
}

static asc_label is_native(struct asc_compiler *compiler, asc_label taken, asc_label otherwise) {
    return asc_emit_test(compiler, ASC_FIELD(arch), BPF_JEQ, ASC_NATIVE_ARCHITECTURE, taken,
                         otherwise);
}

static asc_label allow_plugins(struct asc_compiler *compiler, const struct asc_zone *zone,
                               asc_label next) {
    asc_label any_call = asc_emit_any_call(compiler);
    asc_label inside = is_native(compiler, any_call, asc_emit_verdict(compiler, ASC_VIOLATES_ABI));
    return is_up_to_end(compiler, zone, zone->plugins, inside, next);
}

/* For the program, the call fails as on a kernel without the feature. */
static asc_label keep_user_dispatch(struct asc_compiler *compiler, const struct asc_zone *zone,
                                    asc_label next) {
    asc_label refuse = fail_with(compiler, EINVAL);
    asc_label test = asc_emit_test(compiler, SITE_HIGH, BPF_JEQ,
                                   (uint32_t)(zone->handler_site >> 32), next, refuse);
    test = asc_emit_test(compiler, SITE_LOW, BPF_JEQ, (uint32_t)zone->handler_site, test, refuse);
    test =
        asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, PR_SET_SYSCALL_USER_DISPATCH, test, next);
    return asc_emit_test(compiler, ASC_FIELD(nr), BPF_JEQ, ASC_NR_prctl, test, next);
}

/* Answers a hardened child's questions, and passes every other call on to `judge`. */
static asc_label answer_children(struct asc_compiler *compiler, const struct asc_zone *zone,
                                 size_t cost, asc_label judge) {
    asc_label allow = asc_emit_verdict(compiler, ASC_ALLOWED);
    uint32_t index = (uint32_t)((zone->start - ASC_FIRST_ZONE) / ASC_ZONE_SIZE);
    asc_label is_own =
        asc_emit_test(compiler, ASC_ARGUMENT(1), BPF_JEQ, index, fail_with(compiler, EBUSY), allow);
    asc_label total = fail_with(compiler, ASC_COST_BASE + cost / ASC_COST_UNIT + 1);
    asc_label next = asc_emit_branch(&compiler->assembler, BPF_JEQ, ASC_FILTER_COST, total, judge);
    next = asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, ASC_IS_ZONE_TAKEN, is_own, next);
    next = is_native(compiler, next, judge);
    return asc_emit_test(compiler, ASC_FIELD(nr), BPF_JEQ, ASC_NR_prctl, next, judge);
}

size_t asc_compile_zone_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                               const struct asc_zone *zone, const struct sock_filter **code) {
    struct asc_assembler *assembler = &compiler->assembler;
    size_t length = asc_compile_filter(compiler, policy, code);
    if (!length || !(zone->plugins || zone->spares_children))
        return length;
    asc_label next = compiler->site_checks;
    if (zone->plugins)
        next = allow_plugins(compiler, zone, next);
    asc_label judge = zone->spares_children ? asc_emit_children(compiler, zone->table) : 0;
    if (judge && assembler->length <= BPF_MAXINSNS) {
        length = assembler->length;
        size_t cost = zone->inherited_cost + PREFIX_COST +
                      asc_filter_cost(asc_instruction(assembler, assembler->length), length);
        if (cost > ASC_ZONE_BUDGET)
            return 0;
        asc_label own = keep_user_dispatch(compiler, zone, next);
        asc_label child = answer_children(compiler, zone, cost, judge);
        next = is_up_to_end(compiler, zone, zone->start, own, child);
    }
    asc_label by_number = asc_emit_frequent_calls(compiler, next);
    next = judge ? asc_emit_withheld_calls(compiler, zone->table, next, by_number) : by_number;
    if (assembler->length > BPF_MAXINSNS)
        return 0;
    *code = asc_instruction(assembler, next);
    return next;
}
