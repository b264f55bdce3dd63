/* A call by its meaning: its inputs as a record, and the places where the kernel may write. */
#pragma once

#include "core/check.h"
#include "record.h"

struct outlet {
    uint64_t address, capacity; /* in bytes */
    enum { ALL_OF_IT, AS_RESULT_SAYS, AS_LENGTH_SAYS } amount;
    uint64_t length_at;
    uint32_t unit; /* the size of an element */
    int token_at;  /* in each element, or -1 */
    uint8_t argument;
    bool is_stream; /* for the bytes of a file or a socket */
    bool is_written_on_failure;
    bool may_be_overlong; /* in a trace of release 0.1.0, which noted more than the kernel writes */
    bool continues;       /* it takes the rest of what the one before it had no room for */
};

struct transcript {
    struct asc_call call;
    struct draft inputs;
    struct outlet *outlets;
    size_t outlet_count, outlet_capacity;
    int unknown_request; /* the argument that selects no known type, or -1 */
    bool is_hidden;      /* the process is closed to us */
    /* Optional: hears of each piece of memory that the call reads. */
    void (*on_input)(struct transcript *transcript, uint64_t address, const void *bytes,
                     size_t size);
};

/* At a call's entry. */
void transcribe(struct transcript *transcript, int tid, uint32_t thread,
                const struct asc_call *call);
void transcript_free(struct transcript *transcript);
