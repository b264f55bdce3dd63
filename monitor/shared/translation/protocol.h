/* What the tracer and the translator in a clone say to each other. One build makes both. */
#pragma once

#include "asc_format.h"
#include "core/base.h"

#define PROTOCOL_VERSION 2

/* Far from where the kernel puts anything by itself. translator.ld has the same address. */
#define TRANSLATOR_BASE 0x4a0000000000ull
#define TRANSLATOR_SIZE (1ull << 30)
#define TRANSLATOR_END (TRANSLATOR_BASE + (1ull << 43)) /* of its windows on the taint map */

/* The upper half is what the tracer reads and writes. */
#define AREA_SIZE (128ull << 20)
#define AREA(number) (TRANSLATOR_BASE + TRANSLATOR_SIZE / 2 + (number)*AREA_SIZE)
#define SCRIPT_AREA AREA(0)
#define SPANS_AREA AREA(1)
#define DIGESTS_AREA AREA(2)
#define GOAL_AREA AREA(3) /* the next clone's survey */

#define SECRET_SIZE 16
#define VECTORS_SIZE 2688 /* an XSAVE image up to the last AVX-512 register */

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, GENERAL_REGISTERS = 16 };

struct registers {
    uint64_t general[GENERAL_REGISTERS];
    uint64_t flags, address, fs_base, gs_base;
};

/* A window may be the secret if the upper half of its words' weighted sum is `value`. */
struct hint {
    uint64_t weights[2];
    uint32_t value, check;
};

/* In processor cycles, and in bytes. */
struct clone_costs {
    uint64_t hashing, compressing, merging;
    uint64_t logged, kept;
};

struct span {
    uint64_t start, end;
};

#define REGISTER_SETS 8 /* XSAVE's state components, up to those of AVX-512 */

/* The tracer finds these out, since `cpuid` may trap in a clone. */
struct processor_traits {
    struct span register_sets[REGISTER_SETS]; /* in a standard image; empty if not enabled */
    uint32_t core_identity;                   /* ebx of leaf 1, whose top byte numbers the core */
    bool forgets_x87_pointers;                /* at a context switch, as AMD's do */
    bool is_hybrid;                           /* its cores differ in the flags left undefined */
};

enum taint_mode { NO_TAINT, TAINT_INLINE, TAINT_LOGGED };

/* At TRANSLATOR_BASE. */
struct start_parameters {
    uint64_t version, entry, fault_entry; /* as built */

    uint64_t fs_base, gs_base;
    enum taint_mode taint;
    bool always_logs; /* and not just until it has its turn */
    uint32_t hint_count;
    struct hint hints[ASC_MAX_CHECKS];
    bool reports_digests; /* its start is the end of another epoch */
    bool traps_cpuid;
    struct processor_traits processor;

    volatile bool has_turn; /* every earlier log has been merged */
    uint64_t goal_count;
    struct clone_costs costs;
};

/* The script is what the program did in an epoch, as far as its own code doesn't say. */
enum step_kind {
    STEP_START,     /* the registers at the fork */
    STEP_RUN,       /* to the next call or trap, where it had these registers */
    STEP_RUN_TO,    /* until it has these registers, and the goal's memory */
    STEP_COMPARE,   /* with the goal */
    STEP_EXPECT,    /* a call has read these bytes */
    STEP_RECEIVE,   /* the kernel has filled a range: with these bytes, or else before the fork */
    STEP_REPEAT,    /* a `struct repetition` */
    STEP_COVER,     /* a range is mapped */
    STEP_REGISTERS, /* as the kernel has left them */
    STEP_VECTORS,
    STEP_ENTER_HANDLER, /* `address` is that of the signal's frame */
    STEP_LEAVE_HANDLER, /* with the registers that the frame has restored */
};

/* Followed by its bytes, and zeros up to a multiple of eight. */
struct step {
    uint16_t kind;
    bool is_input; /* the range comes from a file or a socket */
    uint32_t byte_count;
    uint64_t address, size;
};

static inline uint64_t step_size(const struct step *step) {
    return sizeof *step + (step->byte_count + 7ull) / 8 * 8;
}

/* A call that has changed the address space. */
struct repetition {
    uint64_t number, arguments[6], result;
    bool is_made;     /* before the fork, so that only the taint has yet to follow */
    bool keeps_taint; /* the pages that it discards come back from a file */
};

/* A survey has one for each page that isn't all zeros, after one at zero for the registers. */
struct page_digest {
    uint64_t address, digest;
};

/*
 * A clone calls prctl(REQUEST_OPTION, request, ...), and waits for the result. No kernel has that
 * option. An unused call number would not do: a container's or a service's filter refuses it
 * before the tracer sees it.
 */
#define REQUEST_OPTION 0x61736324
enum request {
    ASK_FOR_SPANS,  /* that a survey covers: returns their number */
    ASK_FOR_MAP,    /* (socket) to send the taint map's file to */
    ASK_FOR_SCRIPT, /* (how much has passed): returns its new size */
    ASK_FOR_TURN,
    ASK_FOR_PAGE,   /* (address, buffer) as the goal has it */
    TELL_DIGESTS,   /* (count) */
    TELL_SUSPICION, /* (window, check, instruction): returns whether it is the secret */
    TELL_TAINT,     /* (instruction) */
    TELL_ERROR,     /* (error, address) */
};

enum clone_error {
    OTHER_PATH,
    OTHER_REGISTERS,
    OTHER_MEMORY,
    OTHER_VECTORS,
    HAS_FAULTED,
    UNTRANSLATABLE,
    NO_MEMORY,
    CLONE_ERROR_COUNT,
};
