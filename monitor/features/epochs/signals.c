#include "signals.h"

#include <sys/ptrace.h>

#include "determinism.h"
#include "processor.h"
#include "shared/capture/machine.h"
#include "shared/verdicts/speculation.h"
#include "tracer/tracee.h"

#define PATIENCE 50000000

/* Has none of its own code run since the last step of its script? */
static bool is_at_rest(const struct course *course, const struct registers *registers) {
    struct call_state state;
    return course->is_in_kernel || course->task->restart.active ||
           (tracee_read_state(course->task->tid, &state) && state.call.number != UINT32_MAX) ||
           (course->may_be_signalled && asc_equal(registers, &course->resumed, sizeof *registers));
}

/* One step takes it to the handler's first instruction, unless the frame has no room. */
static int enter_handler(struct course *course, int signal) {
    int tid = course->task->tid;
    int stop = ptrace(PTRACE_SINGLESTEP, tid, NULL, signal) == 0 ? await_stop(tid) : 0;
    if (stop != SIGTRAP)
        return stop && stop < NSIG ? course_signalled(course, stop) : 0;
    steady_vectors(tid); /* the kernel has cleared them */
    processor_add_frame(&course->script, tid);
    course->will_come_back = false, course->may_be_signalled = true;
    return 0;
}

/* The fork takes the thread away from this signal, so it has to come again. */
static void end_epoch_here(struct course *course, const struct registers *registers,
                           bool is_caught) {
    course_enter_kernel(course);
    course_end_epoch(course, registers, is_caught);
    raise_held_signals(&course->held, course->task->tid);
    course->will_come_back = true, course->is_overdue = false;
    /* A crash may be an attack that has gone wrong, and an alarm says more than a core file. */
    speculation_of(course->task)->is_draining |= !is_caught;
}

static void note_trap(struct course *course, const struct registers *registers) {
    course_enter_kernel(course);
    script_add_registers(&course->script, STEP_RUN, registers);
    fault_handling_restore(&course->fault_handling, course->task->tid, course->replay->site);
    if (course_has_run_enough(course))
        course_end_epoch(course, NULL, true);
}

int course_signalled(struct course *course, int signal) {
    struct task *task = course->task;
    siginfo_t information;
    struct registers registers;
    if (!processor_read_signal(task->tid, &information) || !processor_read(task->tid, &registers))
        return signal;
    bool has_faulted = machine_has_faulted(&information);
    bool was_held = is_our_signal(&information);
    recognise_signal(&course->held, task->tid, &information);
    if (!course->is_in_kernel && steady_answer_trap(task->tid, &information))
        return note_trap(course, &registers), 0;
    bool was_at_rest = has_faulted ? course->is_in_kernel : is_at_rest(course, &registers);
    signal = restart_on_signal(&task->restart, task->tid, signal);
    SCOPED_FD process = process_open(task->tid);
    bool is_caught = signal && process_catches(process, signal);
    if (was_at_rest) {
        course_enter_kernel(course);
        return is_caught ? enter_handler(course, signal) : signal;
    }
    if (!is_caught && !has_faulted)
        return signal;
    hold_signal(&course->held, &information);
    if (was_held)
        put_last_held_first(&course->held);
    if (has_faulted || course->is_overdue)
        end_epoch_here(course, &registers, is_caught);
    return 0;
}

bool course_release_signals(struct course *course) {
    bool has_any = course->held.since;
    raise_held_signals(&course->held, course->task->tid);
    course->is_overdue = false;
    return has_any;
}

bool course_mind_signals(struct course *course, uint64_t now) {
    if (course->held.since && now - course->held.since >= PATIENCE && !course->is_in_kernel) {
        course->is_overdue = true;
        raise_held_signals(&course->held, course->task->tid);
    }
    return course->held.since;
}
