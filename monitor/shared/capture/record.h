/*
 * Records and their fields, which describe a run's system calls and other events. A trace stores
 * them as they are, so docs/reference/formats.md describes them too.
 */
#pragma once

#include "base/common.h"

enum record_kind {
    START,   /* The first program has been executed. */
    CALL,    /* `value` is the nanoseconds since the thread's last record. */
    RETURN,  /* The call returns, with `value` as its result. */
    AGAIN,   /* The thread makes the call that has just returned again. */
    SIGNAL,  /* A signal handler runs. */
    BIRTH,   /* `value` is the id of a new task, which gets a RETURN of its own. */
    EXEC,    /* `value` is the thread's id after the exec. */
    MAPPING, /* The thread has mapped `number` anonymous pages at `value`. */
    THREAD_END,
    PROCESS_END, /* `value` is the process's wait status. */
    FINISH,      /* The run is over. `value` is the first process's wait status. */
    RECORD_KINDS,
};

enum record_flag {
    MAY_BE_SIGNALLED = 1, /* After this RETURN, the thread's next record may be a SIGNAL. */
    IS_SAME_PROGRAM = 2,  /* This EXEC runs the same file as the START did. */
    IS_OUTPUT = 4,        /* This CALL uses the standard output that the run began with. */
    IS_ERROR_OUTPUT = 8,
};

/* A fault and a read of the cycle counter are recorded as calls with these numbers. */
#define FAULT_NUMBER 0x10000u
#define CLOCK_NUMBER 0x10001u

/* This header is followed by `size` bytes of fields. */
struct record {
    uint32_t size;
    uint16_t kind, flags;
    uint32_t thread; /* This is the thread's id in the recorded run. */
    uint32_t number;
    int64_t value;
};

/* The kinds up to FIELD_ROOM hold one 64-bit number. */
enum field_kind {
    FIELD_NUMBER,
    FIELD_ADDRESS, /* This is 0 for null, 1 for SIG_IGN, and 2 for any other address. */
    FIELD_TOKEN,   /* The kernel only hands this word back. See tokens.h. */
    FIELD_ROOM,    /* This is the size of the buffers for a read from a stream. */
    FIELD_STRING,
    FIELD_BYTES,
    FIELD_DATA, /* The call writes these bytes to a stream. */
    FIELD_UNREADABLE,
    FIELD_KINDS,
};

/* This header is followed by `size` bytes, and by zeros up to a multiple of eight. */
struct field {
    uint16_t argument, kind;
    uint32_t size;
    char bytes[];
};

/* In START and EXEC records, these take the place of an argument's position. */
enum start_argument {
    START_ARGV,
    START_ENVIRONMENT,
    START_DIRECTORY,
    START_SIGNALS,
    EXEC_RANDOM,
    EXEC_PATH
};

#define LARGEST_RECORD (1u << 31)
#define RANDOM_SIZE 16

/* Returns the field after `field`, the first one for NULL, and NULL after the last. */
const struct field *next_field(const struct record *record, const struct field *field);
/* Is like next_field, for the fields of one argument. */
const struct field *next_field_of(const struct record *record, const struct field *field,
                                  unsigned argument);
/* Returns the argument's first field, or NULL. */
const struct field *find_field(const struct record *record, unsigned argument);
/* Returns the first FIELD_DATA or FIELD_ROOM, or NULL if the call transfers no stream. */
const struct field *stream_field(const struct record *record);
/* Returns zero if `field` is NULL or doesn't have a number's size. */
int64_t number_in(const struct field *field);
/* Returns a copy of the bytes with a NUL after them. The caller frees it. */
char *text_in(const struct field *field);
/* Checks a record that comes from a file. The other functions assume a valid one. */
bool record_is_valid(const struct record *record);

/* A record under construction. All zeros is an empty one, and it keeps its memory between uses. */
struct draft {
    struct record *record;
    size_t capacity;
    size_t last; /* This is the offset of the last field, or zero. */
};

/* Makes room for that many bytes of fields. Any growth of a draft may move its record. */
struct record *draft_reserve(struct draft *draft, size_t fields_size);
struct record *draft_begin(struct draft *draft, enum record_kind kind, uint32_t thread);
void draft_copy(struct draft *draft, const struct record *record);
void draft_free(struct draft *draft);

/* Adds a field, and returns its content. If `bytes` is NULL, the caller fills that in. */
void *draft_add(struct draft *draft, unsigned argument, enum field_kind kind, const void *bytes,
                size_t size);
/* Lengthens the last field, and returns its new bytes. */
void *draft_extend(struct draft *draft, size_t size);
/* Shortens the last field by `size` bytes. */
void draft_retract(struct draft *draft, size_t size);
void draft_add_number(struct draft *draft, unsigned argument, enum field_kind kind, int64_t number);
/* Returns the last field if it has this argument and kind, or else NULL. */
struct field *draft_last(const struct draft *draft, unsigned argument, enum field_kind kind);
