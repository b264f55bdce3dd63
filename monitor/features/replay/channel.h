/*
 * How records get from the record side, which traces the program that really runs, to the replay
 * side, which feeds them to another program. The channel is a trace or a ring in shared memory.
 */
#pragma once

#include "shared/capture/record.h"

struct sink {
    void (*put)(const struct record *record);
    /* Has the replay side taken that many records? If not, SIGIO comes when it takes the next. */
    bool (*has_taken)(uint64_t count);
    /* Returns false once the replay side has gone. */
    bool (*is_open)(void);
};

struct source {
    /*
     * Returns the same record until `take` is called. If there is none yet it returns NULL, and
     * with `is_awaited`, SIGIO comes when one arrives.
     */
    const struct record *(*peek)(bool is_awaited);
    void (*take)(void);
};

/*
 * Reports "cause; remedy" to the user, and ends this process and all that it traces. The executable
 * defines this function.
 */
__attribute__((format(printf, 1, 2))) _Noreturn void abandon_run(const char *format, ...);
