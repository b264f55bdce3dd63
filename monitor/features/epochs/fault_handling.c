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
    uint64_t earlier[ASC_COUNT(handling->action)];
    injection_begin(&injection, tid, site);
    /* The top of the stack is lent for the call, during which no handler can run. */
    if (handling->action[0] && tracee_read_cursor(tid, &cursor) &&
        tracee_read_memory(tid, cursor.stack_pointer, earlier, sizeof earlier) &&
        tracee_write_memory(tid, cursor.stack_pointer, handling->action, sizeof earlier)) {
        injection_call(&injection, ASC_NR_rt_sigaction, SIGSEGV, cursor.stack_pointer, 0,
                       sizeof handling->mask);
        tracee_write_memory(tid, cursor.stack_pointer, earlier, sizeof earlier);
    }
    injection.signal_mask = handling->mask;
    injection_end(&injection);
}
