/* One thread of a follower, and the ways in which a record can move it. */
#pragma once

#include <signal.h>

#include "shared/capture/machine.h"
#include "shared/capture/transcript.h"
#include "tracer/tasks.h"

struct puppet {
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
    struct draft passed_over; /* a recorded call whose RETURN is still to come */
    struct puppet *child;     /* that it has just made */
    struct loan loan;
    uint8_t random[RANDOM_SIZE]; /* for its next exec */
    int maps;                    /* our descriptor of its /proc/PID/maps, or -1 */

    siginfo_t signal;       /* that we have sent, unless its number is zero */
    bool signal_interrupts; /* the call, which the kernel has to see as its own */
    struct puppet *next;
};

void puppet_let_go(struct puppet *puppet);
/* These have the kernel run its call, or one that does the same for its memory. */
void puppet_perform(struct puppet *puppet, const struct record *result);
/* If that place is free. Zero leaves it to the kernel. */
void puppet_map_at(struct puppet *puppet, uint64_t address);
void puppet_perform_birth(struct puppet *puppet);
void puppet_perform_exec(struct puppet *puppet, const char *path);

bool puppet_is_forking(const struct puppet *puppet);
bool puppet_is_executing(const struct puppet *puppet);
bool puppet_must_perform(const struct puppet *puppet, const struct record *result);

/* Makes it READY. Returns NULL, or why it can't take this result. */
const char *puppet_take_result(struct puppet *puppet, const struct record *result);
void puppet_call_again(struct puppet *puppet);
void puppet_send_signal(struct puppet *puppet, const struct record *signal);
/* At the stop for a signal that is not a fault. Returns the one to deliver. */
int puppet_receive_signal(struct puppet *puppet, const siginfo_t *information);
void puppet_read_maps(struct puppet *puppet, const struct asc_call *call);
