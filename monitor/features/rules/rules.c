/* A task's life around its calls: the window's set-up, a return, a child, an exec and an exit. */
#include <errno.h>
#include <sched.h>

#include "caller.h"
#include "names.h"
#include "rules.h"
#include "states.h"
#include "tracer/tracee.h"

/* Someone who keeps swapping a name gets the kernel's error in the end. */
#define MAX_ATTEMPTS 16

static struct window *unfinished_window(const struct task *task) {
    if (!task->image->window && bindings_inspected(task->group, true))
        task->image->window = allocate(sizeof *task->image->window);
    struct window *window = task->image->window;
    return window && window->stage < WINDOW_READY ? window : NULL;
}

enum next_step deep_set_up_window(struct task *task, const struct asc_call *call) {
    struct window *window = unfinished_window(task);
    if (!window || window->is_busy)
        return window ? ASK_AGAIN_LATER : GO_ON;
    struct asc_call step = *call;
    if (!window_next_call(window, task->tid, &step))
        return GO_ON;
    window->is_busy = true;
    errand_of(task)->stage = SETTING_UP;
    task->errand->call = *call;
    tracee_replace_call(task->tid, &step);
    return REPORT_RETURN;
}

static void end_errand(struct errand *errand) {
    pin_forget(&errand->pin);
    slot_release(&errand->slot);
    names_release(errand);
    errand->stage = IDLE;
}

static bool repeat(struct task *task) {
    task->errand->is_repeating = true;
    tracee_make_call(task->tid, &task->errand->call);
    return false;
}

static bool should_repeat(struct task *task, int64_t result) {
    struct errand *errand = task->errand;
    /* A filter may refuse openat2 with either error, but EPERM can also be the file's own. */
    if (errand->uses_openat2 && errand->call.number != ASC_NR_openat2 &&
        (result == -ENOSYS || result == -EPERM)) {
        task->image->window->lacks_openat2 |= result == -ENOSYS;
        return errand->avoids_openat2 = true;
    }
    if (result == -EACCES && errand->has_other_route && !errand->takes_routes)
        return errand->takes_routes = true;
    /* The path was free of symlinks and led somewhere, so it has changed since. */
    bool has_changed =
        result == -ELOOP || result == -ENOENT || (result == -ENOTDIR && !errand->uses_openat2);
    return has_changed && errand->may_be_outdated && ++errand->attempts < MAX_ATTEMPTS;
}

/* sendmsg ran in its place. */
static void finish_batch(int tid, const struct asc_call *call, int64_t sent) {
    uint32_t length = (uint32_t)sent;
    bool is_written = tracee_write_memory(
        tid, call->arguments[1] + offsetof(struct mmsghdr, msg_len), &length, sizeof length);
    tracee_finish_call(tid, call, is_written ? 1 : -EFAULT);
}

bool deep_returned(struct task *task) {
    struct errand *errand = task->errand;
    if (!errand || errand->stage == IDLE)
        return true;
    struct call_state state;
    /* A task that has been killed is taken to have succeeded, for the sake of its siblings. */
    int64_t result = tracee_read_state(task->tid, &state) ? state.result : 0;
    unsigned stage = errand->stage;
    pin_close(&errand->pin, task->tid, errand->call.site);
    end_errand(errand);

    if (stage == SETTING_UP) {
        window_take_result(task->image->window, task->tid, result);
        task->image->window->is_busy = false;
        tracee_make_call(task->tid, &errand->call);
        return false;
    }
    if (stage == PROBING ? result != -EACCES && result != -ELOOP
                         : errand->is_redirected && should_repeat(task, result))
        return repeat(task);
    if (stage == RUNNING)
        states_settle(task->group, errand, result);

    /* Compilers rely on the argument registers, and the kernel on the number if it restarts. */
    if (errand->is_redirected && errand->call.number == ASC_NR_sendmmsg && result >= 0)
        finish_batch(task->tid, &errand->call, result);
    else if (errand->is_redirected || stage == PROBING)
        tracee_replace_call(task->tid, &errand->call);
    return true;
}

static bool is_spawning(const struct task *parent) {
    struct call_state state;
    return tracee_read_state(parent->tid, &state) && state.call.number == ASC_NR_clone &&
           state.call.arguments[0] & CLONE_VFORK;
}

void deep_born(struct task *parent, struct task *child) {
    if (!parent->group->bindings)
        return;
    /* Only an ancestor's filter lets a task get this far, and now two could race the set-up. */
    struct window *unfinished = unfinished_window(parent);
    if (unfinished && !parent->image->admitted)
        unfinished->stage = WINDOW_FAILED;
    if (child->group == parent->group)
        return;
    bindings_copy(child->group, parent->group);
    if (parent->errand && parent->errand->stage == RUNNING)
        states_settle(child->group, parent->errand, 0);
    if (is_spawning(parent))
        errand_of(child)->spawner = caller_of(parent);
}

void deep_executed(struct task *task) {
    if (task->errand && task->errand->stage == RUNNING)
        states_settle(task->group, task->errand, 0);
    if (task->errand)
        end_errand(task->errand);
    free(task->errand);
    task->errand = NULL;
    states_after_exec(task);
}

void deep_gone(struct task *task) {
    if (task->errand && task->errand->stage == SETTING_UP)
        task->image->window->stage = WINDOW_FAILED;
    if (task->errand)
        end_errand(task->errand);
    free(task->errand);
    if (task->group->members == task && !task->next_member)
        bindings_free(task->group);
}
