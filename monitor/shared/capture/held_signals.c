/* Keeps a thread's delayed signals in the order of their arrival. */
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
    /* Like the kernel, this merges two instances of a signal that is not real-time. */
    struct held_signal *merged =
        information->si_signo < FIRST_QUEUED_SIGNAL ? find(held, information->si_signo) : NULL;
    struct held_signal item = {.information = *information};
    if (merged)
        *merged = item;
    else
        ARRAY_APPEND(held, item);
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
    held->count--;
    memmove(item, item + 1, (size_t)(held->items + held->count - item) * sizeof *item);
}

/* tkill is safe here, because a tracee's id can't pass to another thread. */
void send_signal(int tid, int signal) {
    syscall(SYS_tkill, tid, signal);
}

bool is_our_signal(const siginfo_t *information) {
    return information->si_code == SI_TKILL && information->si_pid == getpid();
}

static bool has_queued(int tid, uint32_t flags) {
    siginfo_t information;
    struct __ptrace_peeksiginfo_args first = {.flags = flags, .nr = 1};
    return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &information) > 0;
}

bool has_pending_signal(int tid) {
    return has_queued(tid, 0) || has_queued(tid, PTRACE_PEEKSIGINFO_SHARED);
}
