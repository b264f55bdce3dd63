/* Compiles the filters of random zones, and holds what each returns against the decision in C. */
#include <assert.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/prctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "admission/children.h"
#include "admission/cost.h"
#include "admission/guards.h"
#include "admission/zone.h"
#include "core/abi_x86_64.h"
#include "core/operation.h"

#define GIB (1ull << 30)
#define KILL_CHILD 0x81230000u
#define PICK(array) (array)[rand() % ASC_COUNT(array)]

static const uint32_t numbers[] = {ASC_NR_prctl,
                                   ASC_NR_read,
                                   ASC_NR_mkdir,
                                   ASC_NR_io_uring_setup,
                                   ASC_NR_prctl | ASC_FOREIGN_NUMBER_BIT,
                                   ASC_NUMBER_COUNT,
                                   UINT32_MAX};
static const uint64_t options[] = {PR_SET_NAME, PR_SET_SYSCALL_USER_DISPATCH,
                                   PR_SET_SYSCALL_USER_DISPATCH | 1ull << 32, ASC_IS_ZONE_TAKEN,
                                   ASC_FILTER_COST};

/* An interpreter reaches sites and architectures that a real call from this process could not. */
static uint32_t run(const struct sock_filter *next, const struct asc_call *call) {
    struct seccomp_data data = {(int)call->number, call->architecture, call->site};
    memcpy(data.args, call->arguments, sizeof data.args);
    for (uint32_t a = 0, x = 0;;) {
        const struct sock_filter now = *next++;
        uint32_t operand = BPF_SRC(now.code) == BPF_X ? x : now.k;
        if (now.code == (BPF_RET | BPF_K))
            return now.k;
        if (now.code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&a, (char *)&data + now.k, sizeof a);
        else if (now.code == (BPF_LDX | BPF_IMM))
            x = now.k;
        else if (now.code == (BPF_ALU | BPF_SUB | BPF_K))
            a -= now.k;
        else if (now.code == (BPF_JMP | BPF_JA))
            next += now.k;
        else if (now.code == (BPF_JMP | BPF_JSET | BPF_K))
            next += a & operand ? now.jt : now.jf;
        else if (now.code == (BPF_JMP | BPF_JGE | BPF_K))
            next += a >= operand ? now.jt : now.jf;
        else if ((now.code & ~BPF_X) == (BPF_JMP | BPF_JEQ))
            next += a == operand ? now.jt : now.jf;
        else
            assert(!"the compiler has emitted an unknown instruction");
    }
}

static uint32_t action_for(enum asc_verdict verdict) {
    return verdict == ASC_ALLOWED         ? SECCOMP_RET_ALLOW
           : verdict == ASC_UNAVAILABLE   ? SECCOMP_RET_ERRNO | ENOSYS
           : verdict == ASC_VIOLATES_DENY ? SECCOMP_RET_ERRNO | EACCES
                                          : SECCOMP_RET_TRAP | ASC_FILTER_MARK | verdict;
}

static uint32_t index_of(const struct asc_zone *zone) {
    return (uint32_t)((zone->start - ASC_FIRST_ZONE) / ASC_ZONE_SIZE);
}

static bool is_prctl(const struct asc_call *call, uint32_t option) {
    return call->number == ASC_NR_prctl && (uint32_t)call->arguments[0] == option;
}

static uint32_t decide_by_bound(const struct asc_table *table, const struct asc_call *call) {
    if (!table->header->children)
        return SECCOMP_RET_ALLOW;
    const struct asc_child_verdict answer = asc_check_child(table, call);
    if (answer.verdict == ASC_UNAVAILABLE)
        return SECCOMP_RET_ERRNO | answer.error;
    const bool survives = answer.verdict == ASC_ALLOWED || answer.verdict == ASC_VIOLATES_DENY;
    return survives ? action_for(answer.verdict) : KILL_CHILD;
}

/* Returns `otherwise` unless the guards of the kernel verifier's rules refuse the call. */
static uint32_t guarded(const struct asc_zone *zone, const struct asc_call *call,
                        uint32_t otherwise) {
    if (!zone->rules.has_guards)
        return otherwise;
    if (call->architecture != ASC_NATIVE_ARCHITECTURE || asc_is_foreign(call->number))
        return action_for(ASC_VIOLATES_ABI);
    if (asc_check_plain(call, true) == ASC_UNAVAILABLE && call->number != ASC_NR_clone3)
        return action_for(ASC_UNAVAILABLE);
    return asc_evades_rules(call) ? SECCOMP_RET_ERRNO | EACCES : otherwise;
}

static uint32_t decide_for_program(const struct asc_policy *policy, const struct asc_zone *zone,
                                   const struct asc_call *call) {
    const enum asc_verdict verdict = asc_check(policy, call);
    return verdict == ASC_ALLOWED ? guarded(zone, call, SECCOMP_RET_ALLOW) : action_for(verdict);
}

static uint32_t decide_for_child(const struct asc_zone *zone, const struct asc_call *call,
                                 uint32_t cost_answer) {
    if (call->architecture != ASC_NATIVE_ARCHITECTURE)
        return guarded(zone, call, decide_by_bound(zone->table, call));
    if (is_prctl(call, ASC_IS_ZONE_TAKEN))
        return call->arguments[1] == index_of(zone) ? SECCOMP_RET_ERRNO | EBUSY : SECCOMP_RET_ALLOW;
    return is_prctl(call, ASC_FILTER_COST)
               ? cost_answer
               : guarded(zone, call, decide_by_bound(zone->table, call));
}

/* `site_checks: critical` leaves out a call unless the children may make it with any arguments. */
static bool is_withheld(const struct asc_zone *zone, uint32_t number) {
    if (!zone->spares_children || !zone->table->header->children)
        return false;
    const struct asc_children *children = asc_children_of(zone->table);
    const struct asc_child_call *calls = (const void *)(children + 1);
    for (uint32_t i = 0; i < children->call_count; i++)
        if (calls[i].number == number)
            return calls[i].argument != ASC_NO_ARGUMENT || calls[i].error;
    return !children->is_open;
}

static uint32_t decide(const struct asc_policy *policy, const struct asc_zone *zone,
                       const struct asc_call *call, uint32_t cost_answer) {
    bool is_inside = asc_is_in_zone(zone->start, call->site);
    if (zone->spares_children && !is_inside)
        return decide_for_child(zone, call, cost_answer);
    if (zone->spares_children && is_prctl(call, PR_SET_SYSCALL_USER_DISPATCH) &&
        call->site != zone->handler_site)
        return SECCOMP_RET_ERRNO | EINVAL;
    if (!zone->plugins || !is_inside || call->site < zone->plugins)
        return decide_for_program(policy, zone, call);
    struct asc_grant any_call = {.site = call->site, .number = ASC_ANY_NUMBER};
    const struct asc_policy of_plugin = {policy->header, &any_call, 1};
    return decide_for_program(&of_plugin, zone, call);
}

/* Returns the filter's answer about its cost, which must not understate it. */
static uint32_t check_cost(const struct asc_zone *zone, const struct sock_filter *code,
                           size_t length) {
    const struct asc_call question = {0, {ASC_FILTER_COST}, ASC_NR_prctl, ASC_NATIVE_ARCHITECTURE};
    uint32_t answer = run(code, &question), error = answer & SECCOMP_RET_DATA;
    size_t stated = (error - ASC_COST_BASE) * ASC_COST_UNIT;
    size_t actual = zone->inherited_cost + asc_filter_cost(code, length);
    assert(answer == (SECCOMP_RET_ERRNO | error) && error < 4096);
    assert(actual <= stated && stated < actual + 256 && actual <= ASC_ZONE_BUDGET);
    return answer;
}

static struct asc_zone random_zone(void) {
    const uint64_t indices[] = {0, ASC_ZONE_COUNT - 1, rand() % ASC_ZONE_COUNT};
    struct asc_zone zone = {.start = ASC_FIRST_ZONE + PICK(indices) * ASC_ZONE_SIZE};
    zone.spares_children = rand() % 4;
    zone.plugins = rand() % 2 ? zone.start + (uint64_t)(2 + rand() % 14) * 4 * GIB : 0;
    zone.rules.has_guards = rand() % 2;
    zone.handler_site = zone.start + 3 * GIB;
    zone.inherited_cost = rand() % (ASC_ZONE_BUDGET / 2);
    return zone;
}

/* One site is the handler's, and the others lie on both sides of a 4 GiB boundary. */
static struct asc_policy random_policy(const struct asc_zone *zone) {
    static struct asc_header header;
    static struct asc_grant grants[400];
    header = (struct asc_header){.flags = rand() % 2 * ASC_FLAG_FREQUENT_BY_NUMBER};
    asc_add_number(header.denied, rand() % 2 ? ASC_NR_mkdir : ASC_NUMBER_COUNT);
    struct asc_policy policy = {&header, grants, 1 + rand() % ASC_COUNT(grants)};
    grants[0] = (struct asc_grant){.site = zone->handler_site, .number = ASC_NR_prctl};
    for (size_t i = 1; i < policy.grant_count; i++)
        grants[i] = (struct asc_grant){.site = zone->start + 4 * GIB - 1000 + 10 * i,
                                       .number = rand() % 8 ? numbers[rand() % 4] : ASC_ANY_NUMBER};
    return policy;
}

/* Half of the tables get a bound, in which a number has up to two cases. */
static const struct asc_table *random_table(const struct asc_policy *policy) {
    static struct {
        uint64_t padding;
        struct asc_children head;
        struct asc_child_call calls[2 * 450];
    } strings;
    static struct asc_table table;
    table = (struct asc_table){.header = policy->header, .strings = (const char *)&strings};
    ((struct asc_header *)policy->header)->children = rand() % 2 * sizeof strings.padding;
    strings.head = (struct asc_children){.is_open = rand() % 4 == 0, .kill_action = KILL_CHILD};
    for (uint32_t number = 0; number < ASC_COUNT(strings.calls) / 2; number++)
        for (int count = rand() % (number ? 6 : 2) ? 0 : 1 + rand() % 2; count > 0; count--)
            strings.calls[strings.head.call_count++] = (struct asc_child_call){
                .number = number,
                .argument = rand() % 4 ? ASC_NO_ARGUMENT : 0,
                .value = (uint32_t)PICK(options),
                .error = rand() % 8 ? 0 : EACCES,
            };
    return &table;
}

static struct asc_call random_call(const struct asc_policy *policy, const struct asc_zone *zone) {
    const uint64_t granted = policy->grants[rand() % policy->grant_count].site;
    const uint64_t sites[] = {granted,
                              granted + ASC_ZONE_SIZE,
                              zone->handler_site,
                              zone->handler_site + 4 * GIB,
                              zone->start,
                              zone->start + ASC_ZONE_SIZE,
                              zone->plugins,
                              0x400000,
                              0xffffffffff600000};
    const uint64_t counts[] = {0, 1, 4 * GIB};
    return (struct asc_call){
        .site = PICK(sites) - (rand() % 3 == 0),
        .arguments = {rand() % 4 ? PICK(options) : UINT64_MAX,
                      index_of(zone) + rand() % 2, [4] = PICK(counts)},
        .number = rand() % 4 ? PICK(numbers) : (uint32_t)rand() % 500,
        .architecture = rand() % 8 ? ASC_NATIVE_ARCHITECTURE : AUDIT_ARCH_I386,
    };
}

static void try_zone(void) {
    static struct asc_compiler compiler;
    struct asc_zone zone = random_zone();
    const struct asc_policy policy = random_policy(&zone);
    zone.table = random_table(&policy);
    const struct sock_filter *code;
    size_t length = asc_compile_zone_filter(&compiler, &policy, &zone, &code);
    assert(length > 0);
    uint32_t cost_answer = zone.spares_children ? check_cost(&zone, code, length) : 0;
    for (int i = 0; i < 2000; i++) {
        const struct asc_call call = random_call(&policy, &zone);
        struct asc_header header = *policy.header;
        header.flags &= is_withheld(&zone, call.number) ? ~ASC_FLAG_FREQUENT_BY_NUMBER : ~0u;
        const struct asc_policy in_force = {&header, policy.grants, policy.grant_count};
        assert(run(code, &call) == decide(&in_force, &zone, &call, cost_answer));
    }

    /* Only a filter that descendants inherit counts against the budget. */
    zone.inherited_cost = ASC_ZONE_BUDGET + 1 - asc_filter_cost(code, length);
    assert(!asc_compile_zone_filter(&compiler, &policy, &zone, &code) == zone.spares_children);
}

int main(void) {
    for (unsigned seed = 0; seed < 200; seed++) {
        srand(seed);
        try_zone();
    }
    return puts("agreed") < 0;
}
