/* One thread of a follower, and the ways in which a record can move it. */
#pragma once

#include <signal.h>

#include "shared/capture/machine.h"
#include "shared/capture/transcript.h"
#include "tracer/tasks.h"

struct replay_task {
    struct task *task; /* NULL once it has gone */
    uint32_t id;       /* its counterpart's */
    uint64_t process;
    enum {
        ON_ITS_WAY,
        AT_A_MAPPING, /* it waits to hear where its counterpart's has landed */
        MAPPING_THERE,
        AT_A_CALL,
        MATCHED,    /* it waits for that call's result */
        PERFORMING, /* the kernel runs the call, or its like */
        PERFORMED,
        READY, /* it has its result, and waits to hear whether a signal comes with it */
    } state;
    /* The tracer keeps it stopped until it has leave. */
    enum { IS_FREE, STAYS, MAY_GO, MAY_GO_AND_RETURN } leave;
    bool is_refused;   /* by its own policy, at this call */
    bool is_dismissed; /* its end is no surprise */

    struct transcript transcript;
    unsigned clock_length;   /* of the instruction, if that is what it is at */
    int64_t recorded_length; /* of the data in the call that it has matched, or -1 */
    int64_t result;
    struct draft passed_over;  /* a recorded call whose RETURN is still to come */
    struct replay_task *child; /* that it has just made */
    struct loan loan;
    uint8_t random[RANDOM_SIZE]; /* for its next exec */
    int maps;                    /* our descriptor of its /proc/PID/maps, or -1 */

    siginfo_t signal;       /* that we have sent, unless its number is zero */
    bool signal_interrupts; /* the call, which the kernel has to see as its own */
    struct replay_task *next;
};

void replay_task_let_go(struct replay_task *replay_task);
/* These have the kernel run its call, or one that does the same for its memory. */
void replay_task_perform(struct replay_task *replay_task, const struct record *result);
/* If that place is free. Zero leaves it to the kernel. */
void replay_task_map_at(struct replay_task *replay_task, uint64_t address);
void replay_task_perform_birth(struct replay_task *replay_task);
void replay_task_perform_exec(struct replay_task *replay_task, const char *path);

bool replay_task_is_forking(const struct replay_task *replay_task);
bool replay_task_is_executing(const struct replay_task *replay_task);
bool replay_task_must_perform(const struct replay_task *replay_task, const struct record *result);

/* Makes it READY. Returns NULL, or why it can't take this result. */
const char *replay_task_take_result(struct replay_task *replay_task, const struct record *result);
void replay_task_call_again(struct replay_task *replay_task);
void replay_task_send_signal(struct replay_task *replay_task, const struct record *signal);
/* At the stop for a signal that is not a fault. Returns the one to deliver. */
int replay_task_receive_signal(struct replay_task *replay_task, const siginfo_t *information);
void replay_task_read_maps(struct replay_task *replay_task, const struct asc_call *call);
