#include "enforce.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>

#include "abi_x86_64.h"
#include "explain.h"
#include "filter.h"
#include "tracee.h"

#define MAX_AUDITED 4096

static bool is_hello(const struct asc_call *call) {
    return call->architecture == ASC_NATIVE_ARCHITECTURE && call->number == ASC_NR_prctl &&
           call->arguments[0] == ASC_HELLO;
}

/* Admission only ever turns a plain image into a bound one, so anyone may ask. */
static void admit_child(struct task *task, const struct asc_call *call) {
    struct image *plain = task->image;
    if (plain->admitted)
        return tracee_answer(task->tid, ASC_HELLO_ADMITTED);

    SCOPED_FD process = process_open(task->tid);
    struct stat owner = {0};
    fstat(process, &owner);
    struct image *bound = image_new();
    struct failure failure;
    if (image_admit(bound, process, call->arguments[1], owner.st_uid, &failure)) {
        bound->policy.traced = true;
        image_swap(plain, bound);
    } else {
        struct iovec message = {failure.message, strlen(failure.message) + 1};
        struct iovec buffer = {(void *)call->arguments[2], message.iov_len};
        process_vm_writev(task->tid, &message, 1, &buffer, 1, 0);
    }
    image_release(bound);
    tracee_answer(task->tid, plain->admitted ? ASC_HELLO_ADMITTED : ASC_HELLO_REFUSED);
}

static enum asc_verdict judge(struct task *task, const struct asc_call *call) {
    enum asc_verdict verdict = asc_check(&task->image->policy, call);
    if (verdict != ASC_VIOLATES_SITE)
        return verdict;
    SCOPED_FD process = process_open(task->tid);
    verdict = image_place_late(task->image, process, call->site);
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
    uint32_t flags = task->image->policy.header->flags;
    if (flags & ASC_FLAG_AUDIT && verdict != ASC_VIOLATES_ESCAPE) {
        if (is_news(task->image, call))
            explain(task, call, verdict, ASC_AUDITED);
        return;
    }
    bool survives = verdict == ASC_VIOLATES_ESCAPE ||
                    (verdict == ASC_VIOLATES_DENY && !(flags & ASC_FLAG_KILL_DENIED));
    tracee_answer(task->tid, -EACCES);
    explain(task, call, verdict, survives ? ASC_FAILED : ASC_KILLED);
    if (!survives)
        kill_process(task);
}

void enforce_call(struct task *task) {
    struct asc_call call;
    uint32_t filter_data;
    if (!tracee_read_request(task->tid, &call, &filter_data))
        return tracee_answer(task->tid, -ENOSYS);
    if (is_hello(&call))
        return admit_child(task, &call);

    enum asc_verdict verdict = task->image->admitted ? judge(task, &call) : ASC_ALLOWED;
    /* A filter of the program's own asked for a tracer, and the original has none. */
    if (verdict == ASC_UNAVAILABLE || (verdict == ASC_ALLOWED && filter_data != ASC_FILTER_MARK))
        tracee_answer(task->tid, -ENOSYS);
    else if (verdict != ASC_ALLOWED)
        refuse(task, &call, verdict);
}
