/* Remembers the program's mask and action for SIGSEGV, and restores them after a trap. */
#include "fault_handling.h"

#include <signal.h>
#include <sys/ptrace.h>

#include "core/abi_x86_64.h"
#include "tracer/injection.h"
#include "tracer/tracee.h"

void fault_handling_note_call(struct fault_handling *handling, int tid,
                              const struct asc_call *call) {
    if (call->number == ASC_NR_rt_sigaction && (int)call->arguments[0] == SIGSEGV &&
        call->arguments[1])
        tracee_read_memory(tid, call->arguments[1], handling->action, sizeof handling->action);
}

void fault_handling_note_mask(struct fault_handling *handling, int tid) {
    ptrace(PTRACE_GETSIGMASK, tid, sizeof handling->mask, &handling->mask);
}

void fault_handling_restore(const struct fault_handling *handling, int tid, uint64_t site) {
    if (!(handling->mask >> (SIGSEGV - 1) & 1) && handling->action[0] != (uint64_t)SIG_IGN)
        return;
    struct injection injection;
    struct asc_cursor cursor;
    uint64_t saved[ASC_COUNT(handling->action)];
    injection_begin(&injection, tid, site);
    /* The action briefly overwrites the top of the stack. No handler can run meanwhile. */
    if (handling->action[0] && tracee_read_cursor(tid, &cursor) &&
        tracee_read_memory(tid, cursor.stack_pointer, saved, sizeof saved) &&
        tracee_write_memory(tid, cursor.stack_pointer, handling->action, sizeof saved)) {
        injection_call(&injection, ASC_NR_rt_sigaction, SIGSEGV, cursor.stack_pointer, 0,
                       sizeof handling->mask);
        tracee_write_memory(tid, cursor.stack_pointer, saved, sizeof saved);
    }
    injection.signal_mask = handling->mask;
    injection_end(&injection);
}
