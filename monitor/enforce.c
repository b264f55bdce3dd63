#include "enforce.h"

#include <errno.h>
#include <signal.h>

#include "explain.h"
#include "filter.h"
#include "hello.h"
#include "inspect.h"
#include "tracee.h"

#define MAX_AUDITED 4096

static const struct image *ancestor;

void enforce_begin(const struct image *first) {
    ancestor = first;
}

static enum asc_verdict judge(struct task *task, const struct asc_call *call) {
    if (!task->image->admitted)
        return asc_check_plain(call);
    enum asc_verdict verdict = asc_check(&task->image->policy, call);
    if (verdict != ASC_VIOLATES_SITE && verdict != ASC_VIOLATES_NUMBER &&
        verdict != ASC_VIOLATES_ARGUMENT)
        return verdict;
    /* A library may have been loaded there since, perhaps in the place of another. */
    SCOPED_FD process = process_open(task->tid);
    verdict = inspect_site(task->image, process, call->site);
    return verdict == ASC_ALLOWED ? asc_check(&task->image->policy, call) : verdict;
}

/* Audit mode explains each call from each site once. */
static bool is_news(struct image *image, const struct asc_call *call) {
    uint64_t key = call->site << 16 ^ call->number;
    for (size_t i = 0; i < image->audited_count; i++)
        if (image->audited[i] == key)
            return false;
    if (image->audited_count < MAX_AUDITED) {
        image->audited = resize(image->audited, image->audited_count + 1, sizeof key);
        image->audited[image->audited_count++] = key;
    }
    return true;
}

static void kill_process(const struct task *task) {
    /* PID 1 is deaf to a kill from its own namespace, but not to its tracer's exit. */
    SCOPED_FD process = process_open(task->tid);
    if (process_status_field(process, "Tgid") == 1 ||
        (kill(task->tid, SIGKILL) < 0 && errno != ESRCH))
        _exit(EXIT_FAILURE);
}

static void refuse(struct task *task, const struct asc_call *call, enum asc_verdict verdict) {
    const struct image *image = task->image->admitted ? task->image : ancestor;
    uint32_t flags = image->policy.header->flags;
    if (flags & ASC_FLAG_AUDIT && verdict != ASC_VIOLATES_ESCAPE) {
        if (is_news(task->image, call))
            explain(task, image, call, verdict, ASC_AUDITED);
        return;
    }
    bool survives = verdict == ASC_VIOLATES_ESCAPE ||
                    (verdict == ASC_VIOLATES_DENY && !(flags & ASC_FLAG_KILL_DENIED));
    tracee_answer(task->tid, -EACCES);
    explain(task, image, call, verdict, survives ? ASC_FAILED : ASC_KILLED);
    if (!survives)
        kill_process(task);
}

void enforce_call(struct task *task) {
    struct asc_call call;
    uint32_t filter_data;
    if (!tracee_read_request(task->tid, &call, &filter_data))
        return tracee_answer(task->tid, -ENOSYS);
    if (hello_is(&call))
        return hello_answer(task, &call, ancestor);

    call = restart_origin(&task->restart, &call);
    enum asc_verdict verdict = judge(task, &call);
    /* A filter of the program's own asked for a tracer, and the original has none. */
    if (verdict == ASC_UNAVAILABLE || (verdict == ASC_ALLOWED && filter_data != ASC_FILTER_MARK))
        tracee_answer(task->tid, -ENOSYS);
    else if (verdict != ASC_ALLOWED)
        refuse(task, &call, verdict);
}
