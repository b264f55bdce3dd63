/* One process's pending checks, and the changes that it has made since the first of them. */
#pragma once

#include "mapped.h"
#include "shared/undo/flagged.h"
#include "shared/workers/pool.h"
#include "tracer/tasks.h"

/* One file's way through one program's checks. Or a failure that takes its turn like one. */
struct pending_check {
    struct verdict verdict;
    struct image *owner; /* whose checks */
    struct task asker;   /* a copy: the thread may be gone by the time of the verdict */
    struct asc_call call;
    char *path;            /* or NULL */
    bool is_about_a_check; /* which the verdict names */
    bool joins_previous;   /* the same call has closed both files */
    int snapshot;
    uint64_t size;
    struct entry *written; /* how to take the file away, if the scan is for a close */
    struct contribution contribution;
    uint64_t contribution_serial;
    struct pending_check *next;
};

/* A file that is open for reading, as it was when it was last looked at. */
struct input {
    struct sighting sighting;
    bool is_scanned;
};

struct speculation {
    struct group *group;                  /* NULL once the process has gone */
    struct pending_check *pending_checks; /* oldest first */
    uint64_t latest;                      /* the number of the last of them */
    struct journal journal;
    size_t unsettled; /* entries for a call that is running, in `changer` */
    struct task *changer;

    bool is_draining;   /* a call waits for all pending checks, so no other may add to them */
    bool shares_memory; /* its stores are output that no call announces */
    bool is_ending;     /* so the scans that follow are its last */
    bool is_exiting;    /* and those have all been asked for */
    bool holds_leases;  /* which would break if we opened its files */
    bool uses_aio;      /* whose writes no call announces */
    bool has_failed;

    struct input *inputs; /* by descriptor */
    size_t input_count;
    struct mapped_files mapped;
    struct speculation *next;
};

/* The checks' notes on one thread. */
struct scan_state {
    struct asc_call call;
    bool knows_credentials;
    struct credentials credentials;
    int scanned_below; /* the call has had its descriptors up to here scanned, if it was put off */
    bool has_closed;   /* a file that is being scanned, in this call */
    bool has_been_warned; /* that this call would close it to the tracer */
    int input;            /* to look at once the call has returned, or -1 */
    int output;           /* a scanned input that the call writes, or -1 */
    uint64_t offset;      /* where a logged write starts */
};

/* These two create the state at its first use. */
struct speculation *speculation_of(struct task *task);
struct scan_state *scan_state_of(struct task *task);
/* These two return NULL if there is none yet. */
struct speculation *speculation_find(const struct group *group);
struct scan_state *scan_state_find(const struct task *task);
void scan_state_drop(struct task *task);
/* NULL if the thread has gone. */
const struct credentials *credentials_of(struct task *task);

/* For the thread's current call. It starts out pending, and without a job. */
struct pending_check *pending_check_open(struct task *task, struct image *owner, const char *path);
/* For what the process is about to do, so it goes on even with `speculate: false`. */
struct pending_check *pending_check_open_ahead(struct task *task, struct image *owner);
/* NULL once it has been closed, perhaps because an earlier one has failed. */
struct pending_check *pending_check_find(uint64_t number);
/* For a verdict that doesn't come from a pool. */
void pending_check_conclude(const struct verdict *verdict);
/* Explains an alarm in audit mode, and leaves the pending check open for more. */
void pending_check_audit(uint64_t number, struct verdict verdict);
/* Has the process stopped, once the checks before this have passed. */
__attribute__((format(printf, 3, 4))) void speculation_abandon(struct task *task, const char *path,
                                                               const char *format, ...);
/* Gives it its pool's last words, if that has broken. */
void pending_check_notice_breakdown(struct pending_check *pending_check);
/* Bounds their number and their snapshots' size, in all processes together. */
bool pending_checks_have_room(void);

/* Acts on the verdicts that have come, in order. Returns whether there were any. */
bool speculations_advance(void);
