/* What the tracer and its pool say to each other. They are one executable, so this may change. */
#pragma once

#include <limits.h>

#include "core/base.h"

#define QUEUE_LENGTH 64
#define FINDING_SIZE 600

/* Comes with a descriptor of the bytes to scan, and ends after the path's NUL. */
struct job {
    uint64_t number;
    uint32_t checks; /* a bit for each */
    uint32_t occasion;
    char path[PATH_MAX];
};

enum answer {
    PENDING,
    PASSED, /* to no job: the pool is ready */
    FLAGGED,
    UNCHECKED,
    DIVERGED, /* a clone, from the program */
    BROKEN,   /* the pool's last words */
};

struct verdict {
    uint64_t number;
    enum answer answer;
    uint32_t check; /* the one that didn't pass */
    char finding[FINDING_SIZE];
};
