/*
 * A speculation is one process's pending checks, and the changes that it has made since the first.
 */
#pragma once

#include "base/list.h"
#include "mapped.h"
#include "shared/undo/flagged.h"
#include "shared/workers/pool.h"
#include "tracer/tasks.h"

/*
 * A pending check awaits the verdict on one file or one part of an epoch. A failure of the tracer's
 * own is queued as one too, so that it takes effect in order.
 */
struct pending_check {
    struct verdict verdict;
    struct image *owner; /* This program's checks give the verdict. */
    /* This is a copy, since the thread may be gone by the time of the verdict. */
    struct task requester;
    struct asc_call call;
    char *path;            /* This is NULL if the check is not about a file. */
    bool is_about_a_check; /* `verdict.check` is then valid. */
    bool joins_previous;   /* One call has closed both this file and the previous check's. */
    int snapshot;
    uint64_t size;
    /* For a scan at a close, this says how to move the file to the quarantine. */
    struct entry *written;
    struct written_range written_range;
    uint64_t written_range_serial;
    struct list_node node;
};

/* An input is a file that is open for reading, as it was when the tracer last looked at it. */
struct input {
    struct file_status file_status;
    bool is_scanned;
};

struct speculation {
    struct group *group;        /* This is NULL once the process has gone. */
    struct list pending_checks; /* The oldest comes first. */
    uint64_t latest;            /* This is the number of the newest pending check. */
    struct undo_log undo_log;
    /* This many of the newest entries belong to the running call of `changing_task`. */
    size_t incomplete_count;
    struct task *changing_task;

    /* A call waits for all pending checks, so no other call may add to them. */
    bool is_draining;
    bool shares_memory; /* The process's stores are output that no system call announces. */
    bool is_ending;     /* The scans that follow are the process's last. */
    bool is_exiting;    /* All of those last scans have been submitted. */
    bool holds_leases;  /* A lease would break if the tracer opened its file. */
    bool uses_aio;      /* The process may write files without a call that announces it. */
    bool has_failed;

    ARRAY(struct input) inputs; /* The descriptor is the index. */
    struct mapped_files mapped;
    struct list_node node;
};

static inline bool has_pending_checks(const struct speculation *speculation) {
    return !list_is_empty(&speculation->pending_checks);
}

/* Returns NULL if no check is pending. */
static inline struct pending_check *oldest_pending_check(const struct speculation *speculation) {
    return LIST_ITEM(struct pending_check, speculation->pending_checks.first, node);
}

/* This is what the checks know about one thread and its current call. */
struct scan_state {
    struct asc_call call;
    bool knows_credentials;
    struct credentials credentials;
    /* A postponed call has had the descriptors below this one scanned already. */
    int scanned_below;
    bool has_closed; /* The call closes a file that is being scanned. */
    /* The tracer has already noticed that the call makes the process undumpable. */
    bool has_noticed_undumpable;
    /* The tracer looks at this descriptor once the call has returned, unless it is -1. */
    int input;
    int output;      /* The call writes to this descriptor of a scanned input, unless it is -1. */
    uint64_t offset; /* A logged write starts here. UINT64_MAX means that it appends. */
};

/* These two create the state at its first use. */
struct speculation *speculation_of(struct task *task);
struct scan_state *scan_state_of(struct task *task);
/* These two return NULL if there is none yet. */
struct speculation *speculation_find(const struct group *group);
struct scan_state *scan_state_find(const struct task *task);
void scan_state_drop(struct task *task);
/* Returns the thread's credentials, or NULL if the thread has gone. */
const struct credentials *credentials_of(struct task *task);

/* Adds a pending check for the thread's current call. The caller submits the job for it. */
struct pending_check *pending_check_open(struct task *task, struct image *owner, const char *path);
/* Adds a pending check for code that has yet to run, so even `speculate: false` doesn't wait. */
struct pending_check *pending_check_open_ahead(struct task *task, struct image *owner);
/* Returns NULL once the check has been closed, perhaps because an earlier one has failed. */
struct pending_check *pending_check_find(uint64_t number);
/* Delivers a verdict to the pending check with its number. Pools' verdicts arrive by themselves. */
void pending_check_conclude(const struct verdict *verdict);
/* Explains an alarm in audit mode, and leaves the pending check open for more. */
void pending_check_audit(uint64_t number, struct verdict verdict);
/* Stops the process with this finding, once all earlier checks have passed. */
__attribute__((format(printf, 3, 4))) void speculation_abandon(struct task *task, const char *path,
                                                               const char *format, ...);
/* Fails the pending check if the pool that should answer it has broken. */
void pending_check_notice_breakdown(struct pending_check *pending_check);
/* Returns false while the checks of all processes are too many, or their snapshots too large. */
bool pending_checks_have_room(void);

/* Acts on the verdicts that have come, in order. Returns whether there were any. */
bool speculations_advance(void);
