/* Checks this process against its seal, and compiles its filter. */
#include "self_admission.h"

#include "admission/sigsys.h"
#include "detours/detours.h"
#include "landlock/landlock.h"
#include "loads/loads.h"
#include "support/ancestors.h"
#include "verify/heap.h"
#include "verify/verify.h"

#define NEEDS_TRACER "the program needs a tracer"

/* Says who enforces the program's rules, and returns false if some are left for a tracer. */
static bool find_enforcers(struct enforcers *enforcers, const struct asc_table *table,
                           bool has_ticket) {
    const struct asc_header *header = table->header;
    const enum remaining_rules rules = rules_left_by_landlock(table);
    /* An earlier version's rules can do without ascd, but its states and callers were its own. */
    const bool is_bound_already = !header->move_count && !(header->flags & ASC_FLAG_CALLERS) &&
                                  inherited_rules() & ASC_RULES_IN_LSM &&
                                  has_inherited_rules_of(table);
    if (rules == RULES_FOR_TRACER)
        return step_aside(NEEDS_TRACER " for its rules");
    if (rules != NO_RULES && !has_ticket && !is_bound_already)
        return step_aside("the program needs ascd or a tracer for its rules");

    uint32_t own = rules != NO_RULES ? ASC_RULES_IN_LSM : 0;
    own |= header->landlocked ? ASC_RULES_IN_LANDLOCK : 0;
    if ((header->restricted | header->landlocked) & (ASC_FAMILY_OPEN | ASC_FAMILY_EXEC))
        own |= ASC_RULES_ON_FILES;
    const uint32_t all = own | inherited_rules();
    *enforcers = (struct enforcers){
        .rules = {.own = own,
                  .inherited = inherited_rules(),
                  .identity = identity_of_rules(table),
                  .has_guards = rules != NO_RULES && header_left_by_landlock(header).inspected},
        .daemon_logs = all & ASC_RULES_IN_LSM,
        .lsm_sees_traps = has_ticket || all & ASC_RULES_IN_LSM,
    };
    return true;
}

static void grant_handler(struct asc_layout *layout, const struct asc_context *prepared) {
    const struct asc_request request = {.context = (uintptr_t)&context,
                                        .handler_site = handler_site()};
    asc_grant_handler(layout, &request, prepared, 0);
}

static bool compile_filter(struct admission *admission, const struct asc_policy *policy,
                           struct asc_zone zone, const struct enforcers *enforcers) {
    struct asc_compiler *compiler = heap_resize(NULL, 1, sizeof *compiler);
    const struct sock_filter *code;
    zone.handler_site = handler_site();
    zone.rules = enforcers->rules;
    size_t length = asc_compile_zone_filter(compiler, policy, &zone, &code);
    if (!length && zone.inherited_cost && are_helpers_barred())
        return step_aside("its ancestors' filters leave no room for its own; restart the first of "
                          "them, or its unit");
    if (!length)
        return step_aside(NEEDS_TRACER ", since its filter doesn't fit");
    __builtin_memcpy(admission->filter, code, length * sizeof *code);
    admission->reply.filter_length = (uint32_t)length;
    admission->reply.answer = ASC_ADMITTED;
    return true;
}

static bool admit_by_filter(struct admission *admission, const struct process_start *start,
                            const struct enforcers *enforcers) {
    struct own_layout *own = lay_out_self(start);
    if (!own)
        return false;
    /* The layout's own verdict counts the rules too, which the kernel has taken. */
    if (own->layout.expects_libraries ||
        own->layout.table.header->flags & (ASC_FLAG_TRACER_BESIDE_KERNEL | ASC_FLAG_AUDIT))
        return step_aside(NEEDS_TRACER);
    prepare_context(&admission->reply.context, own, start->environment, !enforcers->daemon_logs);
    grant_handler(&own->layout, &admission->reply.context);
    if (!compile_filter(admission, &own->layout.policy, (struct asc_zone){0}, enforcers))
        return false;
    install_sigsys_handler(&admission->reply.context);
    return true;
}

static bool admit_with_detours(struct admission *admission, const struct process_start *start,
                               const struct enforcers *enforcers) {
    struct own_layout *own = lay_out_self(start);
    struct asc_zone zone;
    if (!own)
        return false;
    if (!find_late_libraries(own, start) || !install_detours(&own->layout, &zone))
        return step_aside(NEEDS_TRACER ", since its detours can't be installed");
    prepare_context(&admission->reply.context, own, start->environment, !enforcers->daemon_logs);
    grant_handler(&own->layout, &admission->reply.context);
    grant_detour_calls(&own->layout, enforcers);
    if (!compile_filter(admission, &own->layout.policy, zone, enforcers))
        return false;
    context = admission->reply.context;
    enable_detours(sealed_table(), start, enforcers);
    return true;
}

static bool try_to_admit(struct admission *admission, const struct process_start *start,
                         struct circumstances circumstances, struct enforcers *enforcers) {
    if (auxv_get(start, AT_SECURE))
        return step_aside("the program has gained privileges; start it without setuid, setgid or "
                          "file capabilities");
    /* An encrypted program has no undo record in the clear. */
    if (!preamble.undo_offset)
        return step_aside("the program is encrypted");
    const struct asc_table *table = sealed_table();
    if (!table || !find_enforcers(enforcers, table, circumstances.has_ticket))
        return false;
    if (!(table->header->flags & ASC_FLAG_DETOURS))
        return circumstances.has_ticket ? step_aside(NEEDS_TRACER)
                                        : admit_by_filter(admission, start, enforcers);
    /* Another thread might be running the instructions that a detour replaces. */
    if (circumstances.has_threads)
        return step_aside(NEEDS_TRACER ", since a library has started threads");
    return admit_with_detours(admission, start, enforcers);
}

bool admit_self(struct admission *admission, const struct process_start *start,
                struct circumstances circumstances) {
    struct enforcers enforcers;
    bool is_admitted = try_to_admit(admission, start, circumstances, &enforcers);
    if (!is_admitted)
        disable_detours();
    else if (enforcers.daemon_logs)
        set_load_reporter(KERNEL_LOGS);
    forget_layout();
    return is_admitted;
}
