/*
 * These are the messages between the tracer and its pool. Both are one executable, so the format
 * may change freely.
 */
#pragma once

#include <limits.h>

#include "core/base.h"

#define QUEUE_LENGTH 64
#define FINDING_SIZE 600

/* A job comes with a descriptor of the bytes to scan. Its message ends after the path's NUL. */
struct job {
    uint64_t number;
    uint32_t checks; /* Bit N is set if check N is to scan the file. */
    uint32_t occasion;
    char path[PATH_MAX];
};

enum answer {
    PENDING,
    PASSED, /* As a pool's first message, this means that the pool is ready. */
    FLAGGED,
    UNCHECKED, /* A check could not give a verdict on this job. */
    DIVERGED,  /* A clone has behaved differently from the program. */
    BROKEN,    /* The pool has failed, and will send nothing more. */
};

struct verdict {
    uint64_t number;
    enum answer answer;
    uint32_t check; /* This is the index of the check that didn't pass. */
    char finding[FINDING_SIZE];
};
