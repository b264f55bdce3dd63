/* The translated blocks, the jumps between them, and their ways back to the translator. */
#pragma once

#include "masks.h"
#include "xsave.h"

enum exit_kind {
    EXIT_INDIRECT,
    EXIT_BRANCH, /* to a block that isn't linked yet */
    EXIT_CALL,   /* or an instruction that traps in the program */
    EXIT_STRING,
    EXIT_PROBE, /* the general registers are the goal's */
    EXIT_UNTRANSLATABLE,
    EXIT_UNREADABLE,
    EXIT_ALARM,
    EXIT_LOG_IS_FULL,
    EXIT_MASKED_MOVE,
    EXIT_STORES_STATE,    /* before an instruction that stores the x87 or the vector state */
    EXIT_HAS_ENVIRONMENT, /* after one that has stored the x87 environment */
};

struct exit {
    enum exit_kind kind;
    uint64_t address;
    uint8_t *code; /* the jump to aim, or else where to go on */
    union {
        struct masked_move move;
        enum xsave_form xsave_form;
    };
};

/* Makes room for a block, at worst by forgetting all, and says if it has. */
bool cache_make_room(void);
/* Forgets all if any block comes from this range. */
void cache_forget(uint64_t start, uint64_t size);
void cache_forget_all(void);

/* NULL unless it has been added. */
uint8_t *cache_find(uint64_t address);
void cache_add(uint64_t address, uint8_t *block);
void cache_note_source(uint64_t start, uint64_t end);
/* From now on, indirect branches find the block by themselves. */
void cache_add_landing(uint64_t address, const uint8_t *block);

const struct exit *exit_taken(void);
struct exit *emit_exit(enum exit_kind kind, uint64_t address);
/* Has the jump lead to the program's code at that address, through an exit if it must. */
void link_jump(uint8_t *jump, uint64_t address);
/* To `machine.target`. */
void emit_indirect_jump(void);
