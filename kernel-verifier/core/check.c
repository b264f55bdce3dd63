/* Decides whether a call may run, by its site, number and scalar arguments. */
#include "check.h"

#include <linux/sched.h>
#include <linux/seccomp.h>

#include "abi_x86_64.h"
#include "interception.h"

static const struct asc_guard guards[] = {
    /* A ring runs operations that never meet the filter. */
    {.number = ASC_NR_io_uring_setup, .verdict = ASC_UNAVAILABLE},
    {.number = ASC_NR_io_uring_enter, .verdict = ASC_UNAVAILABLE},
    {.number = ASC_NR_io_uring_register, .verdict = ASC_UNAVAILABLE},
    /* A listener's answer outranks RET_TRACE, so it could wave any call through. */
    {.number = ASC_NR_seccomp,
     .argument = 1,
     .mask = SECCOMP_FILTER_FLAG_NEW_LISTENER,
     .verdict = ASC_VIOLATES_ESCAPE,
     .only_when_traced = true},
    /* An untraced child is free to take a tracer of its own choosing. */
    {.number = ASC_NR_clone,
     .argument = 0,
     .mask = CLONE_UNTRACED,
     .verdict = ASC_VIOLATES_ESCAPE,
     .only_when_traced = true},
    /* clone3 keeps that flag in memory, where another thread can change it after the check. */
    {.number = ASC_NR_clone3, .verdict = ASC_UNAVAILABLE, .only_when_traced = true},
};

const struct asc_guard *asc_guard_for(uint32_t number, bool allows_rings, bool is_traced) {
    for (const struct asc_guard *guard = guards; guard < guards + ASC_COUNT(guards); guard++)
        if (guard->number == number && (guard->only_when_traced ? is_traced : !allows_rings))
            return guard;
    return NULL;
}

static enum asc_verdict check_guards(const struct asc_call *call, bool allows_rings,
                                     bool is_traced) {
    const struct asc_guard *guard = asc_guard_for(call->number, allows_rings, is_traced);
    if (guard && (!guard->mask || call->arguments[guard->argument] & guard->mask))
        return guard->verdict;
    return ASC_ALLOWED;
}

enum asc_verdict asc_check_plain(const struct asc_call *call, bool has_rules) {
    return check_guards(call, !has_rules, call->architecture == ASC_NATIVE_ARCHITECTURE);
}

static bool is_for(const struct asc_grant *grant, uint32_t number) {
    return grant->number == number || grant->number == ASC_ANY_NUMBER;
}

static bool arguments_match(const struct asc_grant *grant, const struct asc_call *call) {
    unsigned constrained = 0, matched = 0;
    for (uint32_t i = 0; i < grant->rule_count; i++) {
        const struct asc_rule *rule = &grant->rules[i];
        uint64_t difference = call->arguments[rule->argument] ^ rule->value;
        constrained |= 1u << rule->argument;
        if (rule->bits == 32 ? (uint32_t)difference == 0 : difference == 0)
            matched |= 1u << rule->argument;
    }
    return matched == constrained;
}

static size_t first_grant_from(const struct asc_policy *policy, uint64_t site) {
    size_t low = 0, high = policy->grant_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (policy->grants[middle].site < site)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_in_code(const struct asc_numbers *numbers, uint64_t site) {
    for (size_t i = 0; i < numbers->code_count; i++)
        if (site >= numbers->code[i].first && site <= numbers->code[i].last)
            return true;
    return false;
}

static enum asc_verdict check_number_alone(const struct asc_policy *policy,
                                           const struct asc_call *call) {
    if (!is_in_code(policy->numbers, call->site))
        return ASC_VIOLATES_SITE;
    if (asc_is_foreign(call->number))
        return ASC_VIOLATES_ABI;
    /* A newer library may try a newer call, and will fall back as on an older kernel. */
    if (!asc_numbers_include(policy->numbers, call->number))
        return ASC_UNAVAILABLE;
    if (asc_is_denied(policy->header, call->number))
        return ASC_VIOLATES_DENY;
    return check_guards(call, asc_allows_rings(policy), policy->traced);
}

bool asc_is_allowed_by_number(const struct asc_policy *policy, uint32_t number) {
    static const bool frequent[ASC_NUMBER_COUNT] = {ASC_TRAIT_FREQUENT};
    const struct asc_header *header = policy->header;
    /*
     * A traced program's filter must bring its descendants' calls to the tracer, since a hardened
     * one may have no filter of its own. Checks always come with a tracer.
     */
    if (!(header->flags & ASC_FLAG_FREQUENT_BY_NUMBER) || policy->traced ||
        number >= ASC_NUMBER_COUNT || !frequent[number] || asc_is_denied(header, number) ||
        asc_has_number(header->sensitive, number) ||
        (asc_is_guarded(header) && asc_operation_of(number)->family))
        return false;
    /* Only the first grant that matches at a site counts, as in asc_check. */
    const struct asc_grant *match = NULL;
    for (size_t i = 0; i < policy->grant_count; i++) {
        const struct asc_grant *grant = &policy->grants[i];
        if (is_for(grant, number) && (!match || match->site != grant->site))
            match = grant;
        if (match && !match->rule_count && !match->is_for_handler)
            return true;
    }
    return false;
}

enum asc_verdict asc_check(const struct asc_policy *policy, const struct asc_call *call) {
    if (call->architecture != ASC_NATIVE_ARCHITECTURE)
        return ASC_VIOLATES_ABI;
    if (asc_is_allowed_by_number(policy, call->number))
        return ASC_ALLOWED;

    enum asc_verdict miss = ASC_VIOLATES_SITE;
    for (size_t i = first_grant_from(policy, call->site);
         i < policy->grant_count && policy->grants[i].site == call->site; i++) {
        const struct asc_grant *grant = &policy->grants[i];
        miss = ASC_VIOLATES_NUMBER;
        if (!is_for(grant, call->number))
            continue;
        if (!arguments_match(grant, call))
            return ASC_VIOLATES_ARGUMENT;
        if (asc_is_foreign(call->number))
            return ASC_VIOLATES_ABI;
        if (!grant->is_for_handler && asc_is_denied(policy->header, call->number))
            return ASC_VIOLATES_DENY;
        return check_guards(call, asc_allows_rings(policy), policy->traced);
    }
    return miss == ASC_VIOLATES_SITE && policy->numbers ? check_number_alone(policy, call) : miss;
}
