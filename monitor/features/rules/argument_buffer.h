/*
 * The kernel must read the very bytes that were checked, so they are copied to memory that the
 * program can't write: a memfd that only the tracer mapped before it was sealed. watch.c keeps the
 * program from putting anything else in its place.
 */
#pragma once

#include "core/protocol.h"
#include "core/watch.h"

#define ARGUMENT_BUFFER_SIZE (ASC_WINDOW_END - ASC_WINDOW_START)
#define ARGUMENT_BUFFER_UNIT 256

/* The task itself makes these calls, in the place of its first ones. */
enum argument_buffer_stage {
    ARGUMENT_BUFFER_TO_CREATE,
    ARGUMENT_BUFFER_TO_MAP,
    ARGUMENT_BUFFER_TO_CLOSE,
    ARGUMENT_BUFFER_READY,
    ARGUMENT_BUFFER_FAILED
};

/* One for each image, which its forks share. */
struct argument_buffer {
    enum argument_buffer_stage stage;
    bool is_busy; /* with the call of that stage */
    int fd;       /* the task's */
    struct asc_file_identity file;
    bool is_mapped;
    bool lacks_openat2; /* as a call of one of its tasks has shown */
    char *bytes;
    bool taken[ARGUMENT_BUFFER_SIZE / ARGUMENT_BUFFER_UNIT];
};

/* The call for the current stage. False if there can be no argument buffer. */
bool argument_buffer_next_call(struct argument_buffer *argument_buffer, int tid,
                               struct asc_call *call);
void argument_buffer_take_result(struct argument_buffer *argument_buffer, int tid, int64_t result);
void argument_buffer_free(struct argument_buffer *argument_buffer);

/* Room for one call's strings, until it returns. */
struct slot {
    struct argument_buffer *argument_buffer;
    size_t start, size, used;
};

bool slot_reserve(struct slot *slot, struct argument_buffer *argument_buffer, size_t size);
/* Returns the copy's address in the program. It takes up to seven bytes more, for alignment. */
uint64_t slot_put(struct slot *slot, const void *bytes, size_t size);
void slot_release(struct slot *slot);
