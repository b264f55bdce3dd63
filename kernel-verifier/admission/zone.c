/* Puts a zone's tests in front of a policy's filter. They too are emitted backwards. */
#include "zone.h"

#include <linux/errno.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "children.h"
#include "core/abi_x86_64.h"
#include "cost.h"
#include "guards.h"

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

static asc_label equals(struct asc_compiler *compiler, uint32_t offset, uint64_t value,
                        asc_label taken, asc_label otherwise) {
    taken = asc_emit_test(compiler, offset + ASC_HIGH_WORD, BPF_JEQ, (uint32_t)(value >> 32), taken,
                          otherwise);
    return asc_emit_test(compiler, offset, BPF_JEQ, (uint32_t)value, taken, otherwise);
}

static asc_label is_prctl(struct asc_compiler *compiler, uint32_t option, asc_label taken,
                          asc_label otherwise) {
    taken = asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, option, taken, otherwise);
    return asc_emit_test(compiler, ASC_FIELD(nr), BPF_JEQ, ASC_NR_prctl, taken, otherwise);
}

/* A site has one grant for each number, and in a zone the handler's prctl has other arguments. */
static asc_label allow_reports(struct asc_compiler *compiler, const struct asc_zone *zone,
                               asc_label next) {
    asc_label allow = is_native(compiler, asc_emit_verdict(compiler, ASC_ALLOWED), next);
    return is_prctl(compiler, ASC_LOADING,
                    equals(compiler, SITE_LOW, zone->handler_site, allow, next), next);
}

/* For the program, the call fails as on a kernel without the feature. */
static asc_label keep_user_dispatch(struct asc_compiler *compiler, const struct asc_zone *zone,
                                    asc_label next) {
    asc_label test =
        equals(compiler, SITE_LOW, zone->handler_site, next, fail_with(compiler, EINVAL));
    return is_prctl(compiler, PR_SET_SYSCALL_USER_DISPATCH, test, next);
}

/* The accumulator must hold prctl's option. An older ancestor answers where this one allows. */
static asc_label describe_rules(struct asc_compiler *compiler, const struct asc_kernel_rules *rules,
                                asc_label next) {
    if (!rules->own)
        return next;
    asc_label is_same =
        equals(compiler, ASC_ARGUMENT(1), rules->identity, fail_with(compiler, EALREADY),
               asc_emit_verdict(compiler, ASC_ALLOWED));
    asc_label traits = fail_with(compiler, ASC_RULES_BASE + (rules->own | rules->inherited));
    next = asc_emit_branch(&compiler->assembler, BPF_JEQ, ASC_HAS_RULES, is_same, next);
    return asc_emit_branch(&compiler->assembler, BPF_JEQ, ASC_INHERITED_RULES, traits, next);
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
    next = describe_rules(compiler, &zone->rules, next);
    next = asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, ASC_IS_ZONE_TAKEN, is_own, next);
    next = is_native(compiler, next, judge);
    return asc_emit_test(compiler, ASC_FIELD(nr), BPF_JEQ, ASC_NR_prctl, next, judge);
}

size_t asc_compile_zone_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                               const struct asc_zone *zone, const struct sock_filter **code) {
    struct asc_assembler *assembler = &compiler->assembler;
    const bool reports = (zone->rules.own | zone->rules.inherited) & ASC_RULES_IN_LSM;
    compiler->guard = zone->rules.has_guards ? asc_guard_call : NULL;
    size_t length = asc_compile_filter(compiler, policy, code);
    if (!length || !(zone->plugins || zone->spares_children || reports))
        return length;
    asc_label next = compiler->site_checks;
    if (zone->plugins)
        next = allow_plugins(compiler, zone, next);
    if (reports)
        next = allow_reports(compiler, zone, next);
    asc_label judge = zone->spares_children ? asc_emit_children(compiler, zone->table) : 0;
    if (judge && zone->rules.has_guards)
        judge = asc_guard_child(compiler, judge);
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
