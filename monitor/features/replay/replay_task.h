/* One thread of a replayed program, and the operations by which records move it on. */
#pragma once

#include <signal.h>

#include "shared/capture/captured_call.h"
#include "shared/capture/machine.h"
#include "tracer/tasks.h"

struct replay_task {
    struct task *task; /* This is NULL once the thread has ended. */
    uint32_t id;       /* This is the id of the same thread in the recorded run. */
    uint64_t process;  /* This is the serial number of its process_state. */
    enum {
        RUNNING,
        AT_MMAP, /* The thread waits for the address of the recorded anonymous mapping. */
        IN_MMAP,
        AT_RENDEZVOUS, /* The thread waits for its call to be compared. */
        MATCHED,       /* The thread waits for the matched call's result. */
        PERFORMING,    /* The kernel runs the call, or a substitute for it. */
        PERFORMED,
        READY, /* The thread has its result, and waits in case a signal follows. */
    } state;
    /* The hooks hold a thread at its stop until steps.c releases it. */
    enum { NOT_HELD, HELD, RELEASED, RELEASED_UNTIL_RETURN } hold;
    bool is_refused; /* The program's own policy refuses the current call. */
    /* The records say that the thread ends, so its end is no deviation. */
    bool is_dismissed;

    struct captured_call captured;
    /* This is the length of the rdtsc that the thread is at, or zero. */
    unsigned rdtsc_length;
    /* This is the size of the data that the matched call wrote, or -1. */
    int64_t recorded_length;
    int64_t result;
    struct draft skipped;      /* The RETURN of this skipped call is still to come. */
    struct replay_task *child; /* The thread has just created this task. */
    struct stack_string stack_string;
    uint8_t random[RANDOM_SIZE]; /* The next exec gets these as its AT_RANDOM bytes. */
    int maps; /* This is the tracer's descriptor of the thread's /proc/PID/maps, or -1. */

    siginfo_t signal; /* The tracer has sent this signal, unless its number is zero. */
    /*
     * That signal interrupts the call, so the kernel must see the program's own call when it
     * delivers the signal.
     */
    bool signal_interrupts;
    struct list_node node;
};

/* Lets a READY thread run on. If its result is a restart code, it makes the call again. */
void replay_task_release(struct replay_task *replay_task);
/* The kernel runs the thread's call, or a substitute with the same effect on the process itself. */
void replay_task_perform(struct replay_task *replay_task, const struct record *result);
/*
 * Runs the thread's anonymous mmap with `address` as its hint. Zero leaves the choice to the
 * kernel.
 */
void replay_task_map_at(struct replay_task *replay_task, uint64_t address);
void replay_task_perform_clone(struct replay_task *replay_task);
/* If `path` is NULL, the thread's own argument stays. */
void replay_task_perform_exec(struct replay_task *replay_task, const char *path);

bool replay_task_is_forking(const struct replay_task *replay_task);
bool replay_task_is_executing(const struct replay_task *replay_task);
/* Returns whether the kernel has to run the call, because its result alone is not enough. */
bool replay_task_must_perform(const struct replay_task *replay_task, const struct record *result);

/*
 * Gives the thread a RETURN record, and makes it READY. Returns NULL, or the reason for a
 * deviation.
 */
const char *replay_task_take_result(struct replay_task *replay_task, const struct record *result);
void replay_task_call_again(struct replay_task *replay_task);
void replay_task_send_signal(struct replay_task *replay_task, const struct record *signal);
/*
 * Call this at the stop for a signal that is not a fault. Returns the signal to deliver, which is
 * zero unless the tracer sent it.
 */
int replay_task_receive_signal(struct replay_task *replay_task, const siginfo_t *information);
/* Answers a read or lseek of /proc/self/maps from the thread's real mappings. */
void replay_task_read_maps(struct replay_task *replay_task, const struct asc_call *call);
