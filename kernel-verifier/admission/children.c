/* Judges a descendant's call by the bound of `children`, in C and in BPF. */
#include "children.h"

#include <linux/errno.h>

#include "core/abi_x86_64.h"
#include "core/operation.h"

/*
 * From here on, the numbers are those of Linux 5.1 and later. A library that has been upgraded may
 * try such a call, and does without it after ENOSYS.
 */
#define FIRST_RECENT_CALL ASC_NR_pidfd_send_signal

/* A run of adjacent cases in the bound. */
struct cases {
    const struct asc_child_call *first, *end;
};

static struct cases all_cases(const struct asc_children *children) {
    const struct asc_child_call *first = (const void *)(children + 1);
    return (struct cases){.first = first, .end = first + children->call_count};
}

static struct cases cases_for(const struct asc_children *children, uint32_t number) {
    struct cases cases = all_cases(children);
    while (cases.first < cases.end && cases.first->number < number)
        cases.first++;
    while (cases.first < cases.end && cases.end[-1].number > number)
        cases.end--;
    return cases;
}

static struct asc_child_verdict verdict_of(const struct asc_child_call *match) {
    return (struct asc_child_verdict){.verdict = match->error ? ASC_UNAVAILABLE : ASC_ALLOWED,
                                      .error = match->error};
}

static struct asc_child_verdict unmatched(const struct asc_children *children, uint32_t number) {
    if (children->is_open)
        return (struct asc_child_verdict){.verdict = ASC_ALLOWED};
    if (number >= FIRST_RECENT_CALL)
        return (struct asc_child_verdict){.verdict = ASC_UNAVAILABLE, .error = ENOSYS};
    return (struct asc_child_verdict){.verdict = ASC_VIOLATES_CHILD};
}

struct asc_child_verdict asc_check_child(const struct asc_table *table,
                                         const struct asc_call *call) {
    const struct asc_children *children = asc_children_of(table);
    if (call->architecture != ASC_NATIVE_ARCHITECTURE || asc_is_foreign(call->number))
        return (struct asc_child_verdict){.verdict = ASC_VIOLATES_ABI};
    if (asc_is_denied(table->header, call->number))
        return (struct asc_child_verdict){.verdict = ASC_VIOLATES_DENY};
    const struct cases cases = cases_for(children, call->number);
    for (const struct asc_child_call *each = cases.first; each < cases.end; each++)
        if (each->argument == ASC_NO_ARGUMENT ||
            (uint32_t)call->arguments[each->argument] == each->value)
            return verdict_of(each);
    return unmatched(children, call->number);
}

/* The state while the bound is compiled. */
struct compilation {
    struct asc_compiler *compiler;
    const struct asc_table *table;
    asc_label kill, deny, unavailable;
    /* The numbers fall into runs that share a label. Each run ends where the next one starts. */
    struct run {
        uint16_t first, label;
    } runs[ASC_NUMBER_COUNT + 1];
    size_t run_count;
};

static asc_label emit_verdict(struct compilation *compilation, struct asc_child_verdict answer) {
    if (answer.verdict == ASC_ALLOWED)
        return asc_emit_verdict(compilation->compiler, ASC_ALLOWED);
    if (answer.verdict != ASC_UNAVAILABLE)
        return compilation->kill;
    return answer.error == ENOSYS ? compilation->unavailable
                                  : asc_emit_return(&compilation->compiler->assembler,
                                                    SECCOMP_RET_ERRNO | answer.error);
}

static asc_label emit_number(struct compilation *compilation, uint32_t number) {
    if (asc_is_denied(compilation->table->header, number))
        return compilation->deny;
    const struct asc_children *children = asc_children_of(compilation->table);
    const struct cases cases = cases_for(children, number);
    asc_label next = emit_verdict(compilation, unmatched(children, number));
    for (const struct asc_child_call *each = cases.end; each-- > cases.first;) {
        asc_label match = emit_verdict(compilation, verdict_of(each));
        next = each->argument == ASC_NO_ARGUMENT
                   ? match
                   : asc_emit_test(compilation->compiler, ASC_ARGUMENT(each->argument), BPF_JEQ,
                                   each->value, match, next);
    }
    return next;
}

/* Emits a binary search for a number's run. The accumulator must hold the number. */
static asc_label search(struct asc_assembler *assembler, const struct run *runs, size_t count) {
    if (count == 1)
        return runs->label;
    const size_t half = count / 2;
    asc_label above = search(assembler, runs + half, count - half);
    return asc_emit_branch(assembler, BPF_JGE, runs[half].first, above,
                           search(assembler, runs, half));
}

asc_label asc_emit_children(struct asc_compiler *compiler, const struct asc_table *table) {
    struct asc_assembler *assembler = &compiler->assembler;
    if (!asc_children_of(table))
        return asc_emit_verdict(compiler, ASC_ALLOWED);
    struct compilation compilation = {.compiler = compiler, .table = table};
    /* A child has no handler that could explain a trap, but the kernel logs a kill. */
    compilation.kill = asc_emit_return(assembler, asc_children_of(table)->kill_action);
    compilation.unavailable = asc_emit_return(assembler, SECCOMP_RET_ERRNO | ENOSYS);
    compilation.deny = table->header->flags & ASC_FLAG_KILL_DENIED
                           ? compilation.kill
                           : asc_emit_return(assembler, SECCOMP_RET_ERRNO | EACCES);

    /* The last number stands for all that are higher. */
    asc_label label = 0;
    for (uint32_t number = 0; number <= ASC_NUMBER_COUNT; number++) {
        const asc_label previous = label;
        label = emit_number(&compilation, number);
        if (label != previous)
            compilation.runs[compilation.run_count++] =
                (struct run){.first = (uint16_t)number, .label = (uint16_t)label};
    }
    asc_label next = search(assembler, compilation.runs, compilation.run_count);
    /* A tracer skips a call by giving it the number -1, which has the x32 bit too. */
    asc_label foreign = asc_emit_branch(assembler, BPF_JEQ, UINT32_MAX, next, compilation.kill);
    next = asc_emit_test(compiler, ASC_FIELD(nr), BPF_JSET, ASC_FOREIGN_NUMBER_BIT, foreign, next);
    return asc_emit_test(compiler, ASC_FIELD(arch), BPF_JEQ, ASC_NATIVE_ARCHITECTURE, next,
                         compilation.kill);
}

static bool is_free_for_children(const struct asc_children *children, uint32_t number) {
    const struct cases cases = cases_for(children, number);
    if (cases.first == cases.end)
        return children->is_open;
    return cases.first->argument == ASC_NO_ARGUMENT && !cases.first->error;
}

asc_label asc_emit_withheld_calls(struct asc_compiler *compiler, const struct asc_table *table,
                                  asc_label by_site, asc_label by_number) {
    const struct asc_children *children = asc_children_of(table);
    asc_label next = by_number;
    for (uint32_t number = 0; children && number < ASC_NUMBER_COUNT; number++)
        if (asc_is_allowed_by_number(compiler->policy, number) &&
            !is_free_for_children(children, number))
            next = asc_emit_branch(&compiler->assembler, BPF_JEQ, number, by_site, next);
    return next == by_number ? next : asc_emit_load(&compiler->assembler, ASC_FIELD(nr), next);
}
