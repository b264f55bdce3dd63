#include "held_signals.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#define FIRST_QUEUED_SIGNAL 32

static struct held_signal *find(struct held_signals *held, int signal) {
    for (size_t i = 0; i < held->count; i++)
        if (held->items[i].information.si_signo == signal)
            return &held->items[i];
    return NULL;
}

void hold_signal(struct held_signals *held, const siginfo_t *information) {
    /* The kernel, too, merges two of these. */
    struct held_signal *item =
        information->si_signo < FIRST_QUEUED_SIGNAL ? find(held, information->si_signo) : NULL;
    if (!item) {
        held->items = resize(held->items, held->count + 1, sizeof *held->items);
        item = &held->items[held->count++];
    }
    *item = (struct held_signal){*information, false};
    held->since = held->since ? held->since : monotonic_nanoseconds();
}

void put_last_held_first(struct held_signals *held) {
    struct held_signal last = held->items[held->count - 1];
    memmove(held->items + 1, held->items, (held->count - 1) * sizeof last);
    held->items[0] = last;
}

void raise_held_signals(struct held_signals *held, int tid) {
    for (size_t i = 0; held->since && i < held->count; i++)
        if (!held->items[i].is_raised) {
            send_signal(tid, held->items[i].information.si_signo);
            held->items[i].is_raised = true;
        }
    held->since = 0;
}

void recognise_signal(struct held_signals *held, int tid, siginfo_t *information) {
    struct held_signal *item =
        is_our_signal(information) ? find(held, information->si_signo) : NULL;
    if (!item)
        return;
    *information = item->information;
    ptrace(PTRACE_SETSIGINFO, tid, NULL, information);
    memmove(item, item + 1, (size_t)(held->items + --held->count - item) * sizeof *item);
}

/* It is our tracee, so its id can't pass to another thread. */
void send_signal(int tid, int signal) {
    syscall(SYS_tkill, tid, signal);
}

bool is_our_signal(const siginfo_t *information) {
    return information->si_code == SI_TKILL && information->si_pid == getpid();
}

static bool has_queued(int tid, uint32_t flags) {
    siginfo_t information;
    return ptrace(PTRACE_PEEKSIGINFO, tid, &(struct __ptrace_peeksiginfo_args){0, flags, 1},
                  &information) > 0;
}

bool has_pending_signal(int tid) {
    return has_queued(tid, 0) || has_queued(tid, PTRACE_PEEKSIGINFO_SHARED);
}
