/* The two ends of a recording: a trace file, or memory that a recorder and a follower share. */
#pragma once

#include "shared/capture/record.h"

struct sink {
    void (*put)(const struct record *record);
    /* Has the follower taken that many records? If not, SIGIO comes when it takes one. */
    bool (*has_taken)(uint64_t count);
    /* False once nobody follows any more. */
    bool (*is_open)(void);
};

struct source {
    /* The same one until it is taken. NULL if there is none yet: then SIGIO comes, if `is_awaited`.
     */
    const struct record *(*peek)(bool is_awaited);
    void (*take)(void);
};

/* Tells the user "cause; remedy", and ends this process and all that it traces. */
__attribute__((format(printf, 1, 2))) _Noreturn void abandon_run(const char *format, ...);
