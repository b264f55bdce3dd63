/* What a recording is made of. docs/reference/formats.md describes it, as the format of a trace. */
#pragma once

#include "base/common.h"

enum record_kind {
    START,   /* the first program has been executed */
    CALL,    /* `value` is how long the thread has run since its last record, in nanoseconds */
    RETURN,  /* the thread goes on, with `value` as the result */
    AGAIN,   /* instead, it makes that call again */
    SIGNAL,  /* a handler runs */
    BIRTH,   /* `value` is the child, which waits for a RETURN of its own */
    EXEC,    /* `value` is the thread's id from here on */
    MAPPING, /* it has got anonymous memory at `value`, of `number` pages */
    THREAD_END,
    PROCESS_END, /* `value` is its wait status */
    FINISH,      /* `value` is the first process's */
    RECORD_KINDS,
};

enum record_flag {
    MAY_BE_SIGNALLED = 1, /* a RETURN, whose thread waits for its next record */
    IS_SAME_PROGRAM = 2,  /* an EXEC of the file that was started first */
    IS_OUTPUT = 4,        /* a CALL that uses the standard output of the start */
    IS_ERROR_OUTPUT = 8,
};

/* Two things that are compared like calls. */
#define FAULT_NUMBER 0x10000u
#define CLOCK_NUMBER 0x10001u

/* Followed by `size` bytes of fields. */
struct record {
    uint32_t size;
    uint16_t kind, flags;
    uint32_t thread; /* its id in the recorded run */
    uint32_t number;
    int64_t value;
};

enum field_kind {
    FIELD_NUMBER,
    FIELD_ADDRESS, /* only whether it is null, SIG_IGN or another */
    FIELD_TOKEN,
    FIELD_ROOM, /* for a stream's bytes */
    FIELD_STRING,
    FIELD_BYTES,
    FIELD_DATA,
    FIELD_UNREADABLE,
    FIELD_KINDS,
};

/* Followed by `size` bytes, and zeros up to a multiple of eight. */
struct field {
    uint16_t argument, kind;
    uint32_t size;
    char bytes[];
};

enum start_argument {
    START_WORDS,
    START_ENVIRONMENT,
    START_FOLDER,
    START_SIGNALS,
    EXEC_RANDOM,
    EXEC_PATH
};

#define LARGEST_RECORD (1u << 31)
#define RANDOM_SIZE 16

/* With NULL for `field`, the first. NULL after the last. */
const struct field *next_field(const struct record *record, const struct field *field);
const struct field *next_field_of(const struct record *record, const struct field *field,
                                  unsigned argument);
const struct field *find_field(const struct record *record, unsigned argument);
/* The one with a stream's bytes, or with the room for them. */
const struct field *stream_field(const struct record *record);
int64_t number_in(const struct field *field);
/* Ended by a NUL. The caller frees it. */
char *text_in(const struct field *field);
/* For a record from outside. All else relies on this. */
bool record_is_sound(const struct record *record);

/* A record under construction. All zeros is an empty one, and it keeps its memory between uses. */
struct draft {
    struct record *record;
    size_t capacity;
    size_t last; /* where the last field starts, or zero */
};

struct record *draft_reserve(struct draft *draft, size_t fields_size);
struct record *draft_begin(struct draft *draft, enum record_kind kind, uint32_t thread);
void draft_copy(struct draft *draft, const struct record *record);
void draft_free(struct draft *draft);

/* `bytes` may be NULL. Each returns where the new bytes are. */
void *draft_add(struct draft *draft, unsigned argument, enum field_kind kind, const void *bytes,
                size_t size);
void *draft_extend(struct draft *draft, size_t size);
void draft_retract(struct draft *draft, size_t size);
void draft_add_number(struct draft *draft, unsigned argument, enum field_kind kind, int64_t number);
/* NULL unless it is of this argument and kind. */
struct field *draft_last(const struct draft *draft, unsigned argument, enum field_kind kind);
