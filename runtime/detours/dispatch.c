/* Decides what becomes of a call that a stub has caught. The program's own threads run this. */
#include "dispatch.h"

#include "admission/guards.h"

struct detours detours;

void enable_detours(const struct asc_table *table, const struct process_start *start,
                    const struct enforcers *enforcers) {
    detours = (struct detours){
        .table = table, .steers_libraries = zone_start() != 0, .enforcers = *enforcers};
    if (enforcers->daemon_logs)
        log_through_daemon();
    take_over_sigsys(start);
}

void disable_detours(void) {
    detours = (struct detours){0};
    move_handler_gate(0);
}

void close_zone(void) {
    if (detours.table && spares_children(detours.table->header) && !dispatch_calls_outside_zone())
        refuse("", "the kernel refused Syscall User Dispatch", 0,
               "a service or container must allow prctl");
}

static enum asc_verdict foreseen_refusal(const struct asc_header *header,
                                         const struct asc_call *call) {
    if (asc_is_denied(header, call->number))
        return ASC_VIOLATES_DENY;
    return detours.enforcers.rules.has_guards && asc_evades_rules(call) ? ASC_VIOLATES_BYPASS
                                                                        : ASC_ALLOWED;
}

/* The event's buffer is large, and most calls must not pay for it with their stack. */
static __attribute__((noinline)) void explain_failure(const struct asc_call *call,
                                                      enum asc_verdict violation) {
    struct asc_event event = {.call = *call, .violation = violation, .action = ASC_FAILED};
    report_and_go_on(&event);
}

/* gates_x86_64.S calls these two functions, and jumps to the address that they return. */
uintptr_t before_call(struct registers *registers) {
    const struct stub *stub = registers->stub;
    const struct asc_call call = pending_call(registers);
    uintptr_t gate = (uintptr_t)stub + STUB_GATE;
    const struct asc_header *header = detours.table ? detours.table->header : NULL;
    const enum asc_verdict refusal = header ? foreseen_refusal(header, &call) : ASC_ALLOWED;
    if (refusal != ASC_ALLOWED) {
        if (!(header->flags & ASC_FLAG_KILL_DENIED))
            explain_failure(&call, refusal);
        return stub->resume;
    }
    if (stub->kind == ASC_DETOUR_AT_LOADER_SITE && detours.steers_libraries && maps_library(&call))
        return answer_call(registers, map_library(&call, gate));
    if (!header || stub->kind == ASC_DETOUR_AT_CALLER)
        return stub->resume;
    if (makes_task(call.number) && spares_children(header))
        return (uintptr_t)stub + STUB_SPAWN_GATE;
    if (is_checked_exec(&call)) {
        const long error = check_exec(&call);
        return error ? answer_call(registers, error) : stub->resume;
    }
    if (is_sigsys_action(&call))
        return answer_call(registers, change_sigsys_action(&call, gate));
    if (adds_filter(&call))
        return answer_call(registers, add_filter(&call, gate));
    return stub->resume;
}

uintptr_t after_spawn(struct registers *registers) {
    /* The kernel turns Syscall User Dispatch off in each new task. */
    if (result_of_call(registers) == 0)
        dispatch_calls_outside_zone();
    return registers->stub->site;
}
