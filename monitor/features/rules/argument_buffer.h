/*
 * The kernel must read the very bytes that were checked, so they are copied to memory that the
 * program can't write: a memfd that only the tracer mapped before it was sealed. watch.c keeps the
 * program from putting anything else in its place.
 */
#pragma once

#include "core/protocol.h"
#include "core/watch.h"

#define WINDOW_SIZE (ASC_WINDOW_END - ASC_WINDOW_START)
#define WINDOW_UNIT 256

/* The task itself makes these calls, in the place of its first ones. */
enum window_stage { WINDOW_TO_CREATE, WINDOW_TO_MAP, WINDOW_TO_CLOSE, WINDOW_READY, WINDOW_FAILED };

/* One for each image, which its forks share. */
struct window {
    enum window_stage stage;
    bool is_busy; /* with the call of that stage */
    int fd;       /* the task's */
    struct asc_file_identity file;
    bool is_mapped;
    bool lacks_openat2; /* as a call of one of its tasks has shown */
    char *bytes;
    bool taken[WINDOW_SIZE / WINDOW_UNIT];
};

/* The call for the current stage. False if there can be no window. */
bool window_next_call(struct window *window, int tid, struct asc_call *call);
void window_take_result(struct window *window, int tid, int64_t result);
void window_free(struct window *window);

/* Room for one call's strings, until it returns. */
struct slot {
    struct window *window;
    size_t start, size, used;
};

bool slot_reserve(struct slot *slot, struct window *window, size_t size);
/* Returns the copy's address in the program. It takes up to seven bytes more, for alignment. */
uint64_t slot_put(struct slot *slot, const void *bytes, size_t size);
void slot_release(struct slot *slot);
