/*
 * Checks the target of each signal. The runtime's guard filter sends those calls here, and refuses
 * the ones whose target is not in a register.
 */
#include "signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "admission/landlock.h"
#include "tracer/bindings.h"
#include "tracer/refuse.h"
#include "tracer/tracee.h"

enum standing { OWN, FOREIGN, ZOMBIE, MISSING };

/* Returns the first letter of the process's state, or zero if there is no such process. */
static char state_of(int pid) {
    SCOPED_FD process = process_open(pid);
    char *status = process_status(process);
    const char *line = status ? status_line(status, "State") : NULL;
    char state = line ? line[strspn(line, " \t")] : 0;
    free(status);
    return state;
}

/* Unlike the process's link to its namespace, its status is readable even if it is undumpable. */
static bool is_in_nested_namespace(int process) {
    char *status = process_status(process), *end = NULL;
    const char *pids = status ? status_line(status, "NSpid") : NULL;
    bool is_nested = pids && strtol(pids, &end, 10) > 0 && *end == '\t';
    free(status);
    return is_nested;
}

/* `owner` is the image that has brought the rule, and so stands for one start of the program. */
static enum standing standing_of_task(const struct image *owner, int tid) {
    const struct task *task = task_find(tid);
    if (task && task->group)
        FOR_EACH_BINDING (binding, task->group)
            if (binding->image == owner)
                return OWN;
    char state = state_of(tid);
    return !state ? MISSING : state == 'Z' ? ZOMBIE : FOREIGN;
}

/* The kernel would signal all members, so one foreign member rules out the whole group. */
static enum standing standing_of_group(const struct image *owner, int group) {
    DIR *processes = opendir("/proc");
    if (!processes)
        return FOREIGN;
    bool is_foreign = false;
    for (const struct dirent *entry; !is_foreign && (entry = readdir(processes));) {
        int pid = atoi(entry->d_name);
        if (pid > 0 && getpgid(pid) == group && standing_of_task(owner, pid) != OWN) {
            /* A leader that has ended may still have threads. */
            SCOPED_FD process = process_open(pid);
            is_foreign = state_of(pid) != 'Z' || process_status_field(process, "Threads") > 1;
        }
    }
    closedir(processes);
    return is_foreign ? FOREIGN : OWN;
}

/* `target` is as for kill. */
static enum standing standing_of(const struct image *owner, const struct task *sender, int target) {
    if (target == 0)
        return standing_of_group(owner, getpgid(sender->tid));
    /* Without setns, a nested PID namespace is one that the program's own processes have made. */
    SCOPED_FD process = process_open(sender->tid);
    if (is_in_nested_namespace(process))
        return OWN;
    if (target == -1 || target == INT32_MIN)
        return FOREIGN;
    return target > 0 ? standing_of_task(owner, target) : standing_of_group(owner, -target);
}

/* Returns false if the call signals nobody. */
static bool read_target(const struct asc_call *call, int *target) {
    switch (call->number) {
    case ASC_NR_kill:
        *target = (int)call->arguments[0];
        return true;
    case ASC_NR_tkill:
    case ASC_NR_rt_sigqueueinfo:
        *target = (int)call->arguments[0];
        return *target > 0;
    case ASC_NR_tgkill:
    case ASC_NR_rt_tgsigqueueinfo:
        *target = (int)call->arguments[1];
        return *target > 0;
    case ASC_NR_fcntl:
        *target = (int)call->arguments[2];
        return (int)call->arguments[1] == F_SETOWN && *target != 0;
    default:
        return false;
    }
}

static void report(const struct call_stop *stop, const struct image *owner, int target,
                   enum asc_action action) {
    char name[16];
    snprintf(name, sizeof name, "%d", target);
    const struct refusal refusal = {
        .call = stop->call, .violation = ASC_VIOLATES_SIGNAL, .details.target = name};
    if (action == ASC_FAILED || is_first_occurrence(stop->task->image, &refusal))
        explain(stop->task, owner, &refusal, action);
}

static enum next_step run_call(struct call_stop *stop) {
    /* A pid that is free now may be another's by the time of the call, so that call never runs. */
    static const int results[] = {[FOREIGN] = -EPERM, [ZOMBIE] = 0, [MISSING] = -ESRCH};
    int target;
    if (!read_target(&stop->call, &target))
        return call_stop_pass_on(stop);
    FOR_EACH_BINDING (binding, stop->task->group) {
        const struct asc_header *header = binding_table(binding)->header;
        if (!asc_traces_signals(header))
            continue;
        bool is_audited = header->flags & ASC_FLAG_AUDIT;
        enum standing standing = standing_of(binding->image, stop->task, target);
        if (standing == FOREIGN)
            report(stop, binding->image, target, is_audited ? ASC_AUDITED : ASC_FAILED);
        if (standing != OWN && !is_audited) {
            tracee_answer(stop->task->tid, results[standing]);
            return GO_ON;
        }
    }
    return call_stop_pass_on(stop);
}

static bool admit(const struct admission_context *context, struct failure *failure) {
    return !asc_traces_signals(image_header(context->image)) ||
           !is_in_nested_namespace(context->process) ||
           fail(failure, "an ancestor's tracer can't enforce `signals: own` in another PID "
                         "namespace; start the program from outside that process tree");
}

static const uint32_t calls[] = {ASC_NR_getpgid, END_OF_CALLS};

const struct feature signals_feature = {
    .admit = admit,
    .calls = calls,
    .is_used_by = asc_traces_signals,
    .run_call = run_call,
};
