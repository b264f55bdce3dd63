/* Attaches a pending call to each task, and releases what the call holds. */
#include "pending_call.h"

#include "name_lock.h"
#include "tracer/tracee.h"

void pending_call_repeat(struct pending_call *call) {
    call->is_repeating = true;
    tracee_make_call(call->task->tid, &call->call);
}

void pending_call_end(struct pending_call *call) {
    pin_forget(&call->pin);
    slot_release(&call->slot);
    name_lock_release(call);
    call->stage = IDLE;
}

static void destroy(void *call) {
    pending_call_end(call);
    free(call);
}

static struct attachment_key key = {.destroy = destroy};

struct pending_call *pending_call_of(struct task *task) {
    struct pending_call *call = attachment_ensure(&task->attachments, &key, sizeof *call);
    call->task = task;
    return call;
}

struct pending_call *pending_call_find(const struct task *task) {
    return attachment_get(&task->attachments, &key);
}

void pending_call_drop(struct task *task) {
    attachment_set(&task->attachments, &key, NULL);
}
