/* Checks this process against its seal, and compiles its filter. */
#include "self_admission.h"

#include "admission/sigsys.h"
#include "admission/zone.h"
#include "detours/detours.h"
#include "landlock/landlock.h"
#include "verify/heap.h"
#include "verify/verify.h"

#define NEEDS_TRACER(cause) "the program needs a tracer" cause "; " LET_HELPERS_RUN

static void grant_handler(struct asc_layout *layout, const struct asc_context *prepared) {
    const struct asc_request request = {.context = (uintptr_t)&context,
                                        .handler_site = handler_site()};
    asc_grant_handler(layout, &request, prepared, 0);
}

static bool compile_filter(struct admission *admission, const struct asc_policy *policy,
                           const struct asc_zone *zone) {
    struct asc_compiler *compiler = heap_resize(NULL, 1, sizeof *compiler);
    const struct sock_filter *code;
    size_t length = asc_compile_zone_filter(compiler, policy, zone, &code);
    __builtin_memcpy(admission->filter, code, length * sizeof *code);
    admission->reply.filter_length = (uint32_t)length;
    admission->reply.answer = ASC_ADMITTED;
    return length > 0 || step_aside(NEEDS_TRACER(", since its filter doesn't fit"));
}

static bool admit_by_filter(struct admission *admission, const struct process_start *start) {
    struct own_layout *own = lay_out_self();
    if (!own)
        return false;
    /* The layout's own verdict counts the rules too, and Landlock has taken those. */
    if (own->layout.expects_libraries ||
        own->layout.table.header->flags & (ASC_FLAG_TRACER_BESIDE_KERNEL | ASC_FLAG_AUDIT))
        return step_aside(NEEDS_TRACER(""));
    prepare_context(&admission->reply.context, own, start->environment);
    grant_handler(&own->layout, &admission->reply.context);
    if (!compile_filter(admission, &own->layout.policy, &(struct asc_zone){0}))
        return false;
    install_sigsys_handler(&admission->reply.context);
    return true;
}

static bool admit_with_detours(struct admission *admission, const struct process_start *start,
                               const struct asc_table *table, struct circumstances circumstances) {
    /* Another thread might be running the instructions that a detour replaces. */
    if (circumstances.has_threads)
        return step_aside(NEEDS_TRACER(", since a library has started threads"));
    struct own_layout *own = lay_out_self();
    struct asc_zone zone;
    if (!own)
        return false;
    if (!find_late_libraries(own, start) || !install_detours(&own->layout, &zone))
        return step_aside(NEEDS_TRACER(", since its detours can't be installed"));
    prepare_context(&admission->reply.context, own, start->environment);
    /* The kernel verifier would refuse the handler's connect, and log that as the program's. */
    if (circumstances.has_ticket && table->header->restricted & ASC_FAMILY_CONNECT)
        admission->reply.context.collector.unit[0] = '\0';
    grant_handler(&own->layout, &admission->reply.context);
    grant_detour_calls(&own->layout);
    if (!compile_filter(admission, &own->layout.policy, &zone))
        return false;
    context = admission->reply.context;
    enable_detours(table, start, circumstances.has_ticket);
    return true;
}

static bool try_to_admit(struct admission *admission, const struct process_start *start,
                         struct circumstances circumstances) {
    if (auxv_get(start, AT_SECURE))
        return step_aside("the program has gained privileges; start it without setuid, setgid or "
                          "file capabilities");
    /* An encrypted program has no undo record in the clear. */
    if (!preamble.undo_offset)
        return step_aside("the program is encrypted; " LET_HELPERS_RUN);
    const struct asc_table *table = sealed_table();
    if (!table)
        return false;
    enum remaining_rules rules = rules_left_by_landlock(table);
    if (rules == RULES_FOR_TRACER || (rules != NO_RULES && !circumstances.has_ticket))
        return step_aside(NEEDS_TRACER(" for its rules"));
    if (table->header->flags & ASC_FLAG_DETOURS)
        return admit_with_detours(admission, start, table, circumstances);
    if (circumstances.has_ticket)
        return step_aside(NEEDS_TRACER(""));
    return admit_by_filter(admission, start);
}

bool admit_self(struct admission *admission, const struct process_start *start,
                struct circumstances circumstances) {
    bool is_admitted = try_to_admit(admission, start, circumstances);
    if (!is_admitted)
        disable_detours();
    forget_layout();
    return is_admitted;
}
