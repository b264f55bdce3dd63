/* Decides whether a signal is delivered now, is held, or ends the epoch. */
#include "signals.h"

#include <sys/ptrace.h>

#include "determinism.h"
#include "processor.h"
#include "shared/capture/machine.h"
#include "shared/verdicts/speculation.h"
#include "tracer/tracee.h"

#define MAX_SIGNAL_DELAY 50000000

/* Returns whether none of the program's own code has run since the last step of its script. */
static bool is_at_last_step(const struct epoch_state *epoch_state,
                            const struct registers *registers) {
    struct call_state state;
    return epoch_state->is_in_kernel || epoch_state->task->restart.active ||
           (tracee_read_state(epoch_state->task->tid, &state) && state.call.number != UINT32_MAX) ||
           (epoch_state->may_be_signalled &&
            asc_equal(registers, &epoch_state->resumed, sizeof *registers));
}

/*
 * A single step takes the thread to the handler's first instruction, unless the stack has no room
 * for the frame.
 */
static int enter_handler(struct epoch_state *epoch_state, int signal) {
    int tid = epoch_state->task->tid;
    int stop = ptrace(PTRACE_SINGLESTEP, tid, NULL, signal) == 0 ? await_stop(tid) : 0;
    if (stop != SIGTRAP)
        return stop && stop < NSIG ? epoch_state_signalled(epoch_state, stop) : 0;
    determinism_mark_vectors(tid); /* The kernel has cleared the vector registers. */
    processor_add_frame(&epoch_state->script, tid);
    epoch_state->will_come_back = false;
    epoch_state->may_be_signalled = true;
    return 0;
}

/* The injected fork discards the signal that the thread is stopped at, so it is raised again. */
static void end_epoch_here(struct epoch_state *epoch_state, const struct registers *registers,
                           bool is_caught) {
    epoch_state_enter_kernel(epoch_state);
    epoch_state_end_epoch(epoch_state, registers, is_caught);
    raise_held_signals(&epoch_state->held, epoch_state->task->tid);
    epoch_state->will_come_back = true;
    epoch_state->is_overdue = false;
    /*
     * A crash may be a failed attack, so it waits for the checks. An alarm says more than a core
     * file.
     */
    speculation_of(epoch_state->task)->is_draining |= !is_caught;
}

static void note_trap(struct epoch_state *epoch_state, const struct registers *registers) {
    epoch_state_enter_kernel(epoch_state);
    script_add_registers(&epoch_state->script, STEP_RUN, registers);
    fault_handling_restore(&epoch_state->fault_handling, epoch_state->task->tid,
                           epoch_state->settings->site);
    if (epoch_state_has_run_enough(epoch_state))
        epoch_state_end_epoch(epoch_state, NULL, true);
}

int epoch_state_signalled(struct epoch_state *epoch_state, int signal) {
    struct task *task = epoch_state->task;
    siginfo_t information;
    struct registers registers;
    if (!processor_read_signal(task->tid, &information) || !processor_read(task->tid, &registers))
        return signal;
    bool has_faulted = machine_has_faulted(&information);
    bool was_held = is_our_signal(&information);
    recognise_signal(&epoch_state->held, task->tid, &information);
    if (!epoch_state->is_in_kernel && determinism_emulate_trap(task->tid, &information)) {
        note_trap(epoch_state, &registers);
        return 0;
    }
    bool was_at_last_step =
        has_faulted ? epoch_state->is_in_kernel : is_at_last_step(epoch_state, &registers);
    signal = restart_on_signal(&task->restart, task->tid, signal);
    SCOPED_FD process = process_open(task->tid);
    bool is_caught = signal && process_catches(process, signal);
    if (was_at_last_step) {
        epoch_state_enter_kernel(epoch_state);
        return is_caught ? enter_handler(epoch_state, signal) : signal;
    }
    if (!is_caught && !has_faulted)
        return signal;
    hold_signal(&epoch_state->held, &information);
    if (was_held)
        put_last_held_first(&epoch_state->held);
    if (has_faulted || epoch_state->is_overdue)
        end_epoch_here(epoch_state, &registers, is_caught);
    return 0;
}

bool epoch_state_release_signals(struct epoch_state *epoch_state) {
    bool has_any = epoch_state->held.since;
    raise_held_signals(&epoch_state->held, epoch_state->task->tid);
    epoch_state->is_overdue = false;
    return has_any;
}

bool epoch_state_check_held_signals(struct epoch_state *epoch_state, uint64_t now) {
    if (epoch_state->held.since && now - epoch_state->held.since >= MAX_SIGNAL_DELAY &&
        !epoch_state->is_in_kernel) {
        epoch_state->is_overdue = true;
        raise_held_signals(&epoch_state->held, epoch_state->task->tid);
    }
    return epoch_state->held.since;
}
