/*
 * Decodes a system call at its entry: its inputs become a record, and its outputs a list of the
 * buffers that the kernel may write.
 */
#pragma once

#include "base/array.h"
#include "core/check.h"
#include "record.h"

struct output_buffer {
    uint64_t address, capacity; /* The capacity is in bytes. */
    /* This says how to find out how much the kernel has written. */
    enum { WHOLE_BUFFER, SIZED_BY_RESULT, SIZED_BY_LENGTH } amount;
    uint64_t length_at; /* For SIZED_BY_LENGTH, the kernel stores the length here. */
    uint32_t unit;      /* This is the size of one element. */
    int token_at;       /* This is the offset of a token in each element, or -1. */
    uint8_t argument;
    bool is_stream; /* The buffer takes data from a file or a socket. */
    bool is_written_on_failure;
    /* A trace of release 0.1.0 may hold more bytes for this buffer than the kernel writes. */
    bool may_be_overlong;
    /* The buffer takes what the previous one had no room for, as in readv. */
    bool continues;
};

struct captured_call {
    struct asc_call call;
    struct draft inputs;
    ARRAY(struct output_buffer) outputs;
    /*
     * This is the position of an argument, such as ioctl's request, whose value selects no known
     * type. It is -1 if there is none.
     */
    int unknown_request;
    bool is_inaccessible; /* The tracer may not read the process's memory. */
    /* If this is set, it is called for each range of memory that the system call reads. */
    void (*on_input)(struct captured_call *captured, uint64_t address, const void *bytes,
                     size_t size);
};

/* Decodes the call at which `tid` is stopped. `thread` is the id to put into the record. */
void capture_call(struct captured_call *captured, int tid, uint32_t thread,
                  const struct asc_call *call);
void captured_call_free(struct captured_call *captured);
