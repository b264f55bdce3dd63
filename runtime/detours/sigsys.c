/*
 * Shares SIGSYS with the program. The kernel always runs one of the runtime's two handlers, with
 * the flags and the mask that the program has asked for, and the program is shown its own.
 */
#include "support/sigsys.h"

#include "admission/cstring.h"
#include "dispatch.h"
#include "support/link_map.h"

#define SYS_USER_DISPATCH 2

/* Only a real handler is stored here, since the child of posix_spawn resets it in shared memory. */
static MUTABLE struct program_handler {
    void *function;
    bool takes_information;
} program_handler;

static const struct debug_state *libraries;

static bool is_sealed_name(const struct asc_table *table, const char *path) {
    for (uint32_t i = 0; i < table->header->object_count; i++)
        if (table->objects[i].kind >= ASC_OBJECT_STARTUP &&
            asc_same_string(file_name(table->strings + table->objects[i].path), file_name(path)))
            return true;
    return false;
}

/* A library in the library area is not sealed, or else it would lie in its slot. */
static void name_late_library(struct asc_event *event) {
    for (const struct link_map *map = libraries ? libraries->first : NULL; map; map = map->next)
        if (is_in_zone(map->bias) && map->bias > event->object_bias &&
            map->bias < event->call.site && event->call.site < map->dynamic) {
            event->object = map->name;
            event->object_bias = map->bias;
        }
    if (event->object && event->violation == ASC_VIOLATES_SITE &&
        is_in_library_area(event->call.site))
        event->violation = is_sealed_name(detours.table, event->object) ? ASC_VIOLATES_STALE
                                                                        : ASC_VIOLATES_LIBRARY;
}

static void die_if_refused(const siginfo_t *signal, const void *signal_context) {
    bool is_outside_zone =
        signal->si_code == SYS_USER_DISPATCH && spares_children(detours.table->header);
    if (!is_outside_zone && !is_from_filter(signal))
        return;
    uint64_t all = ~0ull;
    HANDLER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof all);
    struct asc_event event = refusal_in(signal, signal_context);
    if (is_in_zone(event.call.site))
        name_late_library(&event);
    /* The LSM logs the filter's traps, but doesn't see those of Syscall User Dispatch. */
    report(&event, is_outside_zone || !detours.enforcers.lsm_sees_traps);
    die();
}

static void act_by_default(int number, siginfo_t *signal, void *signal_context) {
    (void)number;
    die_if_refused(signal, signal_context);
    die();
}

/* sigsys_gate calls this function, and jumps to the handler that it returns. */
void *route_sigsys(int number, siginfo_t *signal, void *signal_context) {
    (void)number;
    die_if_refused(signal, signal_context);
    return program_handler.function;
}

/* An ignored SIGSYS stays ignored, and a refusal then kills without an explanation. */
static struct kernel_sigaction for_kernel(struct kernel_sigaction wanted) {
    if (wanted.handler == (void *)SIG_DFL)
        return fatal_action(act_by_default);
    if (wanted.handler != (void *)SIG_IGN) {
        program_handler = (struct program_handler){.function = wanted.handler,
                                                   .takes_information = wanted.flags & SA_SIGINFO};
        wanted.handler = sigsys_gate;
        wanted.flags |= SA_SIGINFO;
    }
    return wanted;
}

static void show_to_program(struct kernel_sigaction *action, struct program_handler own) {
    if (action->handler == act_by_default) {
        *action = (struct kernel_sigaction){.handler = SIG_DFL};
    } else if (action->handler == sigsys_gate) {
        action->handler = own.function;
        action->flags &= own.takes_information ? ~0ul : ~(unsigned long)SA_SIGINFO;
    }
}

bool is_sigsys_action(const struct asc_call *call) {
    return call->number == ASC_NR_rt_sigaction && (uint32_t)call->arguments[0] == SIGSYS &&
           call->arguments[3] == sizeof(uint64_t);
}

long change_sigsys_action(const struct asc_call *call, uintptr_t gate) {
    const struct kernel_sigaction *wanted = (const void *)call->arguments[1];
    struct kernel_sigaction *previous = (void *)call->arguments[2], action;
    const struct program_handler earlier = program_handler;
    struct asc_call changed = *call;
    if (wanted) {
        action = for_kernel(*wanted);
        changed.arguments[1] = (uintptr_t)&action;
    }
    long result = make_call(&changed, gate);
    if (result == 0 && previous)
        show_to_program(previous, earlier);
    return result;
}

/* A library's constructor may have set a handler already. */
void take_over_sigsys(const struct process_start *start) {
    libraries = find_debug_state(start);
    struct kernel_sigaction action;
    SYSCALL(rt_sigaction, SIGSYS, NULL, &action, sizeof action.mask);
    action = for_kernel(action);
    SYSCALL(rt_sigaction, SIGSYS, &action, NULL, sizeof action.mask);
}
