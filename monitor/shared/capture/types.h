/*
 * The types of each system call's arguments. The build generates the tables from syscalls.txt and
 * structures.txt, which explain the kinds and the roles.
 */
#pragma once

#include "core/base.h"

/* Says how many elements a pointer points to. */
struct bound {
    enum { BY_CONSTANT, BY_ARGUMENT, BY_POINTEE, BY_BITS, BY_SETS, BY_FIELD } source;
    uint8_t size;     /* This is the size of the argument or field that holds the count. */
    bool uses_result; /* The call's result says how many elements the kernel has written. */
    bool is_written;  /* The kernel stores the count that it has written in that field. */
    uint32_t at;      /* This is the constant, the argument's position or the field's offset. */
};

struct type {
    enum {
        UNUSED,
        NUMBER,
        OPAQUE,
        HANDLER,
        TOKEN,
        POINTER,
        STRUCTURE,
        SWITCH,
        DATA,
        STRING,
        STRINGS,
        SOCKADDR,
        CONTROL,
    } kind;
    enum { IN = 1, OUT = 2, INOUT = IN | OUT } direction;
    uint32_t size;
    struct bound bound;
    /* These are a pointer's element, a structure's fields or a switch's cases. */
    const struct type *members;
    uint32_t count;

    uint32_t key;            /* A switch's case applies to this value. */
    uint32_t offset, extent; /* A structure's field lies here. */
    bool is_written;
};

#define ANY_OTHER UINT32_MAX /* This key of a switch's last case matches any value. */

/* Says how a replay treats a system call. */
enum role { UNKNOWN, ANSWERED, REPEATED, PRIVATE, WITHHELD };

struct signature {
    enum role role;
    struct type arguments[6];
};

/* An unknown number has the role UNKNOWN and no arguments. */
const struct signature *signature_of(uint32_t number);
