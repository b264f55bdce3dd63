/* What a call's arguments mean. The tables come from syscalls.txt and structures.txt. */
#pragma once

#include "core/base.h"

struct bound {
    enum { BY_CONSTANT, BY_ARGUMENT, BY_POINTEE, BY_BITS, BY_SETS, BY_FIELD } source;
    uint8_t size;     /* of that argument or field */
    bool uses_result; /* to say how many elements the kernel has written */
    bool is_written;  /* the field says so afterwards */
    uint32_t at;      /* the constant, the argument's position or the field's offset */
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
    const struct type *members; /* a pointer's element, a structure's fields or a switch's cases */
    uint32_t count;

    uint32_t key;            /* as a case */
    uint32_t offset, extent; /* as a field */
    bool is_written;
};

#define ANY_OTHER UINT32_MAX /* as the last case */

enum role { UNKNOWN, ANSWERED, REPEATED, PRIVATE, WITHHELD };

struct signature {
    enum role role;
    struct type arguments[6];
};

const struct signature *signature_of(uint32_t number);
