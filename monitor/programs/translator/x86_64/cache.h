/* The code cache holds translated blocks. An exit is a jump from a block back to the translator. */
#pragma once

#include "masks.h"
#include "xsave.h"

enum exit_kind {
    EXIT_INDIRECT, /* an indirect branch whose target has no landing yet */
    EXIT_BRANCH,   /* a direct branch to a block that isn't linked yet */
    EXIT_CALL,     /* a system call, or an instruction that traps in the program */
    EXIT_STRING,   /* a repeated move or store, which run_string emulates */
    EXIT_PROBE,    /* the general registers match those at the epoch's end */
    EXIT_UNTRANSLATABLE,
    EXIT_UNREADABLE,
    EXIT_ALARM, /* a branch's target is tainted */
    EXIT_LOG_IS_FULL,
    EXIT_MASKED_MOVE,
    EXIT_STORES_STATE,    /* before an instruction that stores the x87 or the vector state */
    EXIT_HAS_ENVIRONMENT, /* after one that has stored the x87 environment */
};

struct exit {
    enum exit_kind kind;
    uint64_t address; /* in the program's code */
    uint8_t *code;    /* the jump to link for EXIT_BRANCH; otherwise, where to resume */
    union {
        struct masked_move move;
        enum xsave_form xsave_form;
    };
};

/* Makes room for one more block. Returns true if it had to empty the cache. */
bool cache_make_room(void);
/* Empties the cache if any block was translated from this range. */
void cache_forget(uint64_t start, uint64_t size);
void cache_forget_all(void);

/* Returns the translation of the block at `address`, or NULL. */
uint8_t *cache_find(uint64_t address);
void cache_add(uint64_t address, uint8_t *block);
/* Notes that this range of the program has been translated, for cache_forget. */
void cache_note_source(uint64_t start, uint64_t end);
/* Lets indirect branches reach the block without a return to the translator. */
void cache_add_landing(uint64_t address, const uint8_t *block);

/* Returns the exit by which translated code last returned. */
const struct exit *exit_taken(void);
struct exit *emit_exit(enum exit_kind kind, uint64_t address);
/* Points a jump at the translation of `address`, or at an exit if there is none yet. */
void link_jump(uint8_t *jump, uint64_t address);
/* Emits a jump to the translation of the address in `machine.target`. */
void emit_indirect_jump(void);
