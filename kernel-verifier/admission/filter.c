/* Generates the seccomp filter backwards. Each function emits one test and returns its label. */
#include "filter.h"

#include <asm/signal.h>
#include <linux/errno.h>
#include <linux/mman.h>
#include <linux/seccomp.h>

#include "core/abi_x86_64.h"
#include "core/interception.h"

/* Up to this many sites are compared in turn, which is shorter than splitting them. */
#define LEAF_SITES 8

/*
 * This many ranges of a stale program's code always fit in a filter. The tracer judges those at
 * lower addresses.
 */
#define TRACED_RANGES 256

/* A run of adjacent grants in the policy. */
struct span {
    const struct asc_grant *first, *end;
};

static uint32_t action_for(const struct asc_policy *policy, enum asc_verdict verdict) {
    if (verdict == ASC_ALLOWED)
        return SECCOMP_RET_ALLOW;
    if (policy->traced)
        return SECCOMP_RET_TRACE | ASC_FILTER_MARK;
    if (verdict == ASC_UNAVAILABLE)
        return SECCOMP_RET_ERRNO | ENOSYS;
    /* A trap would kill whenever SIGSYS is blocked, so this refusal has to be silent. */
    if (verdict == ASC_VIOLATES_DENY && !(policy->header->flags & ASC_FLAG_KILL_DENIED))
        return SECCOMP_RET_ERRNO | EACCES;
    return SECCOMP_RET_TRAP | ASC_FILTER_MARK | verdict;
}

asc_label asc_emit_verdict(struct asc_compiler *compiler, enum asc_verdict verdict) {
    if (!compiler->returns[verdict])
        compiler->returns[verdict] =
            asc_emit_return(&compiler->assembler, action_for(compiler->policy, verdict));
    return compiler->returns[verdict];
}

asc_label asc_emit_test(struct asc_compiler *compiler, uint32_t offset, uint16_t test,
                        uint32_t operand, asc_label taken, asc_label otherwise) {
    struct asc_assembler *assembler = &compiler->assembler;
    return asc_emit_load(assembler, offset,
                         asc_emit_branch(assembler, test, operand, taken, otherwise));
}

/* Setting a handler for SIGSYS succeeds and does nothing. Asking for the current one works. */
static asc_label keep_sigsys(struct asc_compiler *compiler) {
    asc_label allow = asc_emit_verdict(compiler, ASC_ALLOWED);
    asc_label pretend = asc_emit_return(&compiler->assembler, SECCOMP_RET_ERRNO);
    asc_label next =
        asc_emit_test(compiler, ASC_ARGUMENT(1) + ASC_HIGH_WORD, BPF_JEQ, 0, allow, pretend);
    next = asc_emit_test(compiler, ASC_ARGUMENT(1), BPF_JEQ, 0, next, pretend);
    return asc_emit_test(compiler, ASC_ARGUMENT(0), BPF_JEQ, SIGSYS, next, allow);
}

/* Any verdict but ASC_ALLOWED sends a call to the tracer. */
static asc_label send_to_tracer(struct asc_compiler *compiler) {
    return asc_emit_verdict(compiler, ASC_VIOLATES_PATH);
}

/*
 * Compiles asc_is_intercepted and asc_concerns_checks, where they depend on the arguments. A tracer
 * also checks each exec against `children`.
 */
static asc_label check_interceptions(struct asc_compiler *compiler, uint32_t number,
                                     asc_label next) {
    const struct asc_header *header = compiler->policy->header;
    if (header->children && asc_operation_of(number)->family == ASC_FAMILY_EXEC)
        return send_to_tracer(compiler);
    if (number == ASC_NR_mmap && header->check_count && header->flags & ASC_FLAG_SCANS_OPENS)
        next = asc_emit_test(compiler, ASC_ARGUMENT(3), BPF_JSET, MAP_ANONYMOUS, next,
                             send_to_tracer(compiler));
    if (number == ASC_NR_mmap && header->check_count)
        next = asc_emit_test(compiler, ASC_ARGUMENT(3), BPF_JSET, MAP_SHARED,
                             send_to_tracer(compiler), next);
    for (size_t i = 0; i < asc_interception_count; i++) {
        const struct asc_interception *interception = &asc_interceptions[i];
        if (interception->number != number || !(interception->families & header->inspected))
            continue;
        asc_label test = send_to_tracer(compiler);
        if (interception->address != ASC_NO_ARGUMENT) {
            uint32_t address = ASC_ARGUMENT(interception->address);
            test = asc_emit_test(compiler, address, BPF_JGE, ASC_ARGUMENT_BUFFER_END, next, test);
            test = asc_emit_test(compiler, address + ASC_HIGH_WORD, BPF_JSET,
                                 (uint32_t)(ASC_UNTAGGED_BITS >> 32), next, test);
        }
        if (interception->mask)
            test = asc_emit_test(compiler, ASC_ARGUMENT(interception->flags), BPF_JSET,
                                 interception->mask, test, next);
        next = test;
    }
    return next;
}

/* Emits what happens to a call once its site, number and arguments have matched. */
static asc_label outcome(struct asc_compiler *compiler, uint32_t number) {
    const struct asc_policy *policy = compiler->policy;
    if (asc_is_denied(policy->header, number))
        return asc_emit_verdict(compiler, ASC_VIOLATES_DENY);
    if (number == ASC_NR_rt_sigaction && !policy->traced &&
        policy->header->flags & ASC_FLAG_KEEP_SIGSYS)
        return keep_sigsys(compiler);
    if ((policy->traced || policy->header->flags & ASC_FLAG_GUARDED) &&
        (asc_is_always_intercepted(policy->header, number) || asc_is_held(policy->header, number) ||
         (number != ASC_NR_mmap &&
          asc_concerns_checks(policy->header, &(struct asc_call){.number = number}))))
        return send_to_tracer(compiler);

    asc_label allow = asc_emit_verdict(compiler, ASC_ALLOWED);
    asc_label next = policy->traced ? check_interceptions(compiler, number, allow) : allow;
    if (compiler->guard)
        next = compiler->guard(compiler, number, next);
    const struct asc_guard *guard = asc_guard_for(number, asc_allows_rings(policy), policy->traced);
    if (guard && guard->mask)
        return asc_emit_test(compiler, ASC_ARGUMENT(guard->argument), BPF_JSET, guard->mask,
                             asc_emit_verdict(compiler, guard->verdict), next);
    return guard ? asc_emit_verdict(compiler, guard->verdict) : next;
}

static asc_label check_number_set(struct asc_compiler *compiler,
                                  const struct asc_numbers *numbers) {
    struct asc_assembler *assembler = &compiler->assembler;
    asc_label usual =
        numbers->any ? outcome(compiler, UINT32_MAX) : asc_emit_verdict(compiler, ASC_UNAVAILABLE);
    asc_label foreign = asc_emit_verdict(compiler, ASC_VIOLATES_ABI);
    asc_label next = asc_emit_branch(assembler, BPF_JEQ, UINT32_MAX, usual, foreign);
    next = asc_emit_branch(assembler, BPF_JSET, ASC_FOREIGN_NUMBER_BIT, next, usual);
    for (uint32_t number = 0; number < ASC_NUMBER_COUNT; number++) {
        asc_label own = asc_numbers_include(numbers, number) ? outcome(compiler, number) : usual;
        if (own != usual)
            next = asc_emit_branch(assembler, BPF_JEQ, number, own, next);
    }
    return asc_emit_load(assembler, ASC_FIELD(nr), next);
}

asc_label asc_emit_any_call(struct asc_compiler *compiler) {
    static const struct asc_numbers all = {.any = true};
    if (!compiler->any_call)
        compiler->any_call = check_number_set(compiler, &all);
    return compiler->any_call;
}

/* Tests the ranges from the highest down, since the loader and libc are mapped high. */
static asc_label check_ranges(struct asc_compiler *compiler, const struct asc_site_range *range,
                              const struct asc_site_range *end, asc_label inside) {
    struct asc_assembler *assembler = &compiler->assembler;
    const uint32_t site = ASC_FIELD(instruction_pointer);
    asc_label outside = asc_emit_verdict(compiler, ASC_VIOLATES_SITE), next = outside;
    /* BPF compares 32 bits at a time, so each region of 4 GiB has a chain of its own. */
    for (uint64_t region = 0; range < end; region++) {
        if (region < range->first >> 32)
            region = range->first >> 32;
        asc_label chain = outside;
        for (; range < end && range->first >> 32 <= region; range++) {
            uint32_t first = range->first >> 32 < region ? 0 : (uint32_t)range->first;
            if (range->last >> 32 > region) {
                chain = asc_emit_branch(assembler, BPF_JGE, first, inside, chain);
                break;
            }
            asc_label upper_bound =
                asc_emit_branch(assembler, BPF_JGT, (uint32_t)range->last, outside, inside);
            chain = asc_emit_branch(assembler, BPF_JGE, first, upper_bound, chain);
        }
        next = asc_emit_branch(assembler, BPF_JEQ, (uint32_t)region,
                               asc_emit_load(assembler, site, chain), next);
    }
    return asc_emit_load(assembler, site + ASC_HIGH_WORD, next);
}

static asc_label check_elsewhere(struct asc_compiler *compiler) {
    const struct asc_numbers *numbers = compiler->policy->numbers;
    if (!numbers)
        return asc_emit_verdict(compiler, ASC_VIOLATES_SITE);
    const struct asc_site_range *first = numbers->code, *end = first + numbers->code_count;
    asc_label inside = check_number_set(compiler, numbers);
    if (compiler->policy->traced) {
        /* A child's runtime speaks to the tracer through prctl, perhaps from these addresses. */
        inside = asc_emit_test(compiler, ASC_FIELD(nr), BPF_JEQ, ASC_NR_prctl,
                               send_to_tracer(compiler), inside);
        if (numbers->code_count > TRACED_RANGES)
            first = end - TRACED_RANGES;
    }
    return check_ranges(compiler, first, end, inside);
}

static bool differ_in_low_word_only(const struct asc_rule *a, const struct asc_rule *b) {
    return a->argument == b->argument && a->bits == b->bits && a->value >> 32 == b->value >> 32;
}

/* Takes the last of `*count` values that share their high word, and loads each word once. */
static asc_label check_values(struct asc_compiler *compiler, const struct asc_rule *rules,
                              uint32_t *count, asc_label passed, asc_label failed) {
    const struct asc_rule *last = &rules[*count - 1];
    asc_label next = failed;
    while (*count && differ_in_low_word_only(&rules[*count - 1], last))
        next = asc_emit_branch(&compiler->assembler, BPF_JEQ, (uint32_t)rules[--*count].value,
                               passed, next);
    next = asc_emit_load(&compiler->assembler, ASC_ARGUMENT(last->argument), next);
    if (last->bits == 64)
        next = asc_emit_test(compiler, ASC_ARGUMENT(last->argument) + ASC_HIGH_WORD, BPF_JEQ,
                             (uint32_t)(last->value >> 32), next, failed);
    return next;
}

static asc_label check_arguments(struct asc_compiler *compiler, const struct asc_grant *grant,
                                 asc_label passed) {
    for (uint32_t count = grant->rule_count; count;) {
        unsigned argument = grant->rules[count - 1].argument;
        asc_label next = asc_emit_verdict(compiler, ASC_VIOLATES_ARGUMENT);
        while (count && grant->rules[count - 1].argument == argument)
            next = check_values(compiler, grant->rules, &count, passed, next);
        passed = next;
    }
    return passed;
}

/* Checks a call if the accumulator holds its site's `offset`, or else goes on at `otherwise`. */
static asc_label check_site(struct asc_compiler *compiler, struct span site, uint32_t offset,
                            asc_label otherwise) {
    struct asc_assembler *assembler = &compiler->assembler;
    /* Most sites allow just one number. With that in the index register, they share one test. */
    bool is_plain = site.end - site.first == 1 && !site.first->rule_count;
    /* A clone repeats the load checks too, so the tracer must record their calls. */
    bool is_replayed = compiler->policy->header->flags & ASC_FLAG_EPOCHS;
    asc_label next = asc_emit_verdict(compiler, ASC_VIOLATES_NUMBER);
    for (const struct asc_grant *grant = site.end; grant-- > site.first;) {
        if (grant->number == ASC_ANY_NUMBER) {
            next = check_arguments(compiler, grant, asc_emit_any_call(compiler));
            continue;
        }
        asc_label passed = grant->is_for_handler && !is_replayed
                               ? asc_emit_verdict(compiler, ASC_ALLOWED)
                               : outcome(compiler, grant->number);
        passed = check_arguments(compiler, grant, passed);
        next = is_plain ? asc_emit_branch(assembler, BPF_JEQ | BPF_X, 0, passed, next)
                        : asc_emit_branch(assembler, BPF_JEQ, grant->number, passed, next);
    }
    next = asc_emit_load(assembler, ASC_FIELD(nr), next);
    next = asc_emit_branch(assembler, BPF_JEQ, offset, next, otherwise);
    return is_plain ? asc_emit_statement(assembler, BPF_LDX, site.first->number, next) : next;
}

/* Takes from the end of `span` the grants whose sites agree above the lowest `bits` bits. */
static struct span take_last(struct span *span, unsigned bits) {
    struct span last = {.first = span->end, .end = span->end};
    while (last.first > span->first && last.first[-1].site >> bits == last.end[-1].site >> bits)
        last.first--;
    span->end = last.first;
    return last;
}

static size_t count_sites(struct span span) {
    size_t count = 0;
    for (; span.end > span.first; count++)
        take_last(&span, 0);
    return count;
}

/* Emits a binary search for the site. The accumulator must hold its offset from `base`. */
static asc_label search(struct asc_compiler *compiler, struct span span, uint32_t base) {
    size_t sites = count_sites(span);
    if (sites <= LEAF_SITES) {
        asc_label next = compiler->elsewhere;
        while (span.end > span.first) {
            struct span site = take_last(&span, 0);
            next = check_site(compiler, site, (uint32_t)site.first->site - base, next);
        }
        return next;
    }

    struct span upper = span;
    for (size_t i = 0; i < sites / 2; i++)
        upper.first = take_last(&span, 0).first;
    asc_label above = search(compiler, upper, base), below = search(compiler, span, base);
    return asc_emit_branch(&compiler->assembler, BPF_JGE, (uint32_t)upper.first->site - base, above,
                           below);
}

asc_label asc_emit_frequent_calls(struct asc_compiler *compiler, asc_label next) {
    if (!(compiler->policy->header->flags & ASC_FLAG_FREQUENT_BY_NUMBER))
        return next;
    asc_label chain = next, allow = asc_emit_verdict(compiler, ASC_ALLOWED);
    for (uint32_t number = 0; number < ASC_NUMBER_COUNT; number++)
        if (asc_is_allowed_by_number(compiler->policy, number))
            chain = asc_emit_branch(&compiler->assembler, BPF_JEQ, number, allow, chain);
    chain = asc_emit_load(&compiler->assembler, ASC_FIELD(nr), chain);
    return asc_emit_test(compiler, ASC_FIELD(arch), BPF_JEQ, ASC_NATIVE_ARCHITECTURE, chain, next);
}

static size_t compile(struct asc_compiler *compiler, struct span span) {
    struct asc_assembler *assembler = &compiler->assembler;
    assembler->length = compiler->any_call = 0;
    for (size_t i = 0; i < ASC_COUNT(compiler->returns); i++)
        compiler->returns[i] = 0;

    asc_label next = compiler->elsewhere = check_elsewhere(compiler);
    while (span.end > span.first && assembler->length <= BPF_MAXINSNS) {
        struct span region = take_last(&span, 32);
        /* Offsets are cheaper than addresses, since an operand of 2^31 or more costs double. */
        uint32_t base = (uint32_t)region.first->site;
        asc_label tree = search(compiler, region, base);
        tree = asc_emit_statement(assembler, BPF_ALU | BPF_SUB | BPF_K, base, tree);
        tree = asc_emit_load(assembler, ASC_FIELD(instruction_pointer), tree);
        next =
            asc_emit_branch(assembler, BPF_JEQ, (uint32_t)(region.first->site >> 32), tree, next);
    }
    next = asc_emit_load(assembler, ASC_FIELD(instruction_pointer) + ASC_HIGH_WORD, next);
    compiler->site_checks =
        asc_emit_test(compiler, ASC_FIELD(arch), BPF_JEQ, ASC_NATIVE_ARCHITECTURE, next,
                      asc_emit_verdict(compiler, ASC_VIOLATES_ABI));
    asc_emit_frequent_calls(compiler, compiler->site_checks);
    return assembler->length <= BPF_MAXINSNS ? assembler->length : 0;
}

size_t asc_compile_filter(struct asc_compiler *compiler, const struct asc_policy *policy,
                          const struct sock_filter **code) {
    compiler->policy = policy;
    struct span span = {.first = policy->grants, .end = policy->grants + policy->grant_count};
    size_t length = compile(compiler, span);
    while (!length && policy->traced) {
        /*
         * The loader and libc make most calls and are mapped high, so the lowest sites are left
         * out.
         */
        size_t sites = count_sites(span);
        struct span rest = span;
        for (size_t i = 0; i < sites * 3 / 4; i++)
            take_last(&rest, 0);
        span.first = rest.end;
        length = compile(compiler, span);
    }
    *code = asc_instruction(&compiler->assembler, (asc_label)length);
    return length;
}
