/*
 * The argument buffer holds copies of the paths and addresses that the tracer has checked, so that
 * the kernel reads the very same bytes. It is a memfd that the tracer maps for writing and then
 * seals, so the program can't write it. core/interception.c keeps the program from mapping anything
 * else in its place.
 *
 * The same file holds the trampoline's records and code. These are mapped where the kernel likes,
 * since at a known address they would give an attacker pointers and a way to load registers.
 */
#pragma once

#include "core/interception.h"
#include "core/protocol.h"
#include "trampoline.h"

#define ARGUMENT_BUFFER_SIZE (ASC_ARGUMENT_BUFFER_END - ASC_ARGUMENT_BUFFER_START)
#define ARGUMENT_BUFFER_UNIT 256

/* Each of the first five stages is a call that the task makes before its own first call. */
enum argument_buffer_stage {
    ARGUMENT_BUFFER_TO_CREATE,
    ARGUMENT_BUFFER_TO_MAP,
    ARGUMENT_BUFFER_TO_MAP_RECORDS,
    ARGUMENT_BUFFER_TO_MAP_CODE,
    ARGUMENT_BUFFER_TO_CLOSE,
    ARGUMENT_BUFFER_READY,
    ARGUMENT_BUFFER_FAILED
};

/* Each image has one argument buffer, which its forks share. */
struct argument_buffer {
    enum argument_buffer_stage stage;
    bool is_busy; /* A task is making the call of the current stage. */
    int fd;       /* This is the task's descriptor of the memfd. */
    struct asc_file_identity file;
    bool is_mapped, holds_trampoline;
    /* These are the trampoline's addresses in the task. `code` is zero if the task has none. */
    uint64_t records, code;
    bool lacks_openat2; /* An openat2 in one of the image's tasks has failed with ENOSYS. */
    char *bytes;
    bool taken[ARGUMENT_BUFFER_SIZE / ARGUMENT_BUFFER_UNIT];
};

/* Turns `call` into the call of the current stage. Returns false if the set-up has failed. */
bool argument_buffer_next_call(struct argument_buffer *argument_buffer, int tid,
                               struct asc_call *call);
/* Moves on to the next stage, given the result of the current stage's call. */
void argument_buffer_take_result(struct argument_buffer *argument_buffer, int tid, int64_t result);
void argument_buffer_free(struct argument_buffer *argument_buffer);

/* A slot is the part of the buffer that one system call uses until it returns. */
struct slot {
    struct argument_buffer *argument_buffer;
    size_t start, size, used;
};

/* Returns false if the buffer has no room for `size` bytes at the moment. */
bool slot_reserve(struct slot *slot, struct argument_buffer *argument_buffer, size_t size);
/* Returns the copy's address in the program. Alignment takes up to seven more bytes of the slot. */
uint64_t slot_put(struct slot *slot, const void *bytes, size_t size);
/* Stores the slot's record, and says where the task has it. Returns false if the slot has none. */
bool slot_put_record(struct slot *slot, const struct trampoline_record *record,
                     struct trampoline *trampoline);
void slot_release(struct slot *slot);
