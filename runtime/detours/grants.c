/* Adds to the policy the calls that the stubs and the dispatcher make. */
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "admission/children.h"
#include "dispatch.h"

#define ANY_VALUE UINT32_MAX

/* These are the calls that the dispatcher makes at a stub's gate, in the program's place. */
static const struct proxy_call {
    uint32_t number, first_argument;
    unsigned replaced; /* This has a bit for each argument whose value the dispatcher chooses. */
} proxy_calls[] = {
    {.number = ASC_NR_mmap, .first_argument = ANY_VALUE, .replaced = 1 << 0 | 1 << 1 | 1 << 5},
    {.number = ASC_NR_rt_sigaction, .first_argument = SIGSYS, .replaced = 1 << 1},
    {.number = ASC_NR_seccomp, .first_argument = SECCOMP_SET_MODE_FILTER, .replaced = 1 << 2},
    {.number = ASC_NR_prctl, .first_argument = PR_SET_SECCOMP, .replaced = 1 << 2},
};

static bool covers(const struct asc_grant *grant, const struct proxy_call *call) {
    bool is_pinned = false, matches = call->first_argument == ANY_VALUE;
    for (uint32_t i = 0; i < grant->rule_count; i++)
        if (grant->rules[i].argument == 0) {
            is_pinned = true;
            matches |= (uint32_t)grant->rules[i].value == call->first_argument;
        }
    return (grant->number == call->number || grant->number == ASC_ANY_NUMBER) &&
           (!is_pinned || matches);
}

static void grant_at(struct asc_layout *layout, struct asc_grant grant, uintptr_t gate) {
    grant.site = gate + ASC_SYSCALL_INSTRUCTION_SIZE;
    asc_grant(layout, &grant, 1);
}

/* The site's rules still hold, except for arguments that no longer have the program's values. */
static void grant_proxy_call(struct asc_layout *layout, const struct asc_grant *of_site,
                             const struct proxy_call *call, uintptr_t gate) {
    struct asc_rule *rules = layout->heap->resize(NULL, of_site->rule_count + 1, sizeof *rules);
    struct asc_grant grant = {.number = call->number, .rules = rules};
    if (call->first_argument != ANY_VALUE)
        rules[grant.rule_count++] = (struct asc_rule){.value = call->first_argument, .bits = 32};
    for (uint32_t i = 0; i < of_site->rule_count; i++) {
        const struct asc_rule *rule = &of_site->rules[i];
        if (rule->argument != 0 && !(call->replaced >> rule->argument & 1))
            rules[grant.rule_count++] = *rule;
    }
    grant_at(layout, grant, gate);
}

static void grant_gates(struct asc_layout *layout, const struct stub *stub,
                        const struct asc_grant *of_site) {
    if (spares_children(layout->policy.header) &&
        (of_site->number == ASC_ANY_NUMBER || makes_task(of_site->number)))
        grant_at(layout, *of_site, (uintptr_t)stub + STUB_SPAWN_GATE);
    for (size_t i = 0; i < ASC_COUNT(proxy_calls); i++)
        if (covers(of_site, &proxy_calls[i]) &&
            (proxy_calls[i].number != ASC_NR_mmap || stub->kind == ASC_DETOUR_AT_LOADER_SITE))
            grant_proxy_call(layout, of_site, &proxy_calls[i], (uintptr_t)stub + STUB_GATE);
}

void grant_stub(struct asc_layout *layout, const struct stub *stub) {
    if (stub->kind == ASC_DETOUR_AT_CALLER)
        return;
    struct asc_policy *policy = &layout->policy;
    /* Each new grant moves the others, so the site's are copied first. */
    struct asc_grant *own = NULL;
    size_t own_count = 0, kept = 0;
    for (size_t i = 0; i < policy->grant_count; i++) {
        const struct asc_grant grant = policy->grants[i];
        bool is_own = grant.site == stub->site && !asc_is_denied(policy->header, grant.number);
        if (is_own) {
            own = layout->heap->resize(own, own_count + 1, sizeof grant);
            own[own_count++] = grant;
        }
        /* A task that was made at the site itself would run without Syscall User Dispatch. */
        if (!(is_own && spares_children(policy->header) && makes_task(grant.number)))
            policy->grants[kept++] = grant;
    }
    policy->grant_count = kept;
    for (size_t i = 0; i < own_count; i++)
        grant_gates(layout, stub, &own[i]);
    layout->heap->release(own);
}

static void grant_handler(struct asc_layout *layout, uint32_t number, const struct asc_rule *rules,
                          uint32_t rule_count) {
    const struct asc_grant grant = {.site = handler_site(),
                                    .rules = rules,
                                    .rule_count = rule_count,
                                    .number = number,
                                    .is_for_handler = true};
    asc_grant(layout, &grant, 1);
}

static bool fails_calls(const struct asc_header *header, const struct enforcers *enforcers) {
    uint8_t any = enforcers->rules.has_guards;
    for (size_t i = 0; i < sizeof header->denied; i++)
        any |= header->denied[i];
    return any && !(header->flags & ASC_FLAG_KILL_DENIED);
}

void grant_detour_calls(struct asc_layout *layout, const struct enforcers *enforcers) {
    const struct asc_header *header = layout->table.header;
    grant_handler(layout, ASC_NR_rt_sigprocmask, NULL, 0);
    if (zone_start())
        grant_handler(layout, ASC_NR_munmap, NULL, 0);
    const bool checks_execs = asc_child_names(&layout->table);
    if (checks_execs)
        grant_handler(layout, ASC_NR_newfstatat, NULL, 0);
    if (fails_calls(header, enforcers) || checks_execs) {
        grant_handler(layout, ASC_NR_poll, NULL, 0);
        grant_handler(layout, ASC_NR_close, NULL, 0);
        grant_handler(layout, ASC_NR_rt_sigtimedwait, NULL, 0);
    }
    if (spares_children(header)) {
        const uint64_t values[] = {PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, zone_start(),
                                   ASC_ZONE_SIZE, 0};
        static struct asc_rule rules[ASC_COUNT(values)];
        for (uint32_t i = 0; i < ASC_COUNT(values); i++)
            rules[i] = (struct asc_rule){.value = values[i], .argument = i, .bits = 64};
        grant_handler(layout, ASC_NR_prctl, rules, ASC_COUNT(rules));
    }
}
