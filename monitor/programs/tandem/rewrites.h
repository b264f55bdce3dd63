/*
 * Rewrite rules say which differences between the two programs are intended. The asc command
 * translates them from the language of docs/guides/tandem.md into options.
 */
#pragma once

#include "base/array.h"
#include "shared/capture/record.h"

enum side { LIVE, SECOND };

struct condition {
    enum side side;
    unsigned argument;
    const char *value; /* This is a number, or an fnmatch pattern for a string. */
};

struct rewrite {
    enum rewrite_kind { IGNORE = 'i', ACCEPT = 'a', RESIZE = 's', REORDER = 'o' } kind;
    uint32_t number;
    /*
     * For IGNORE this is the side, for ACCEPT a mask of the arguments that may differ, and for
     * REORDER the group of calls that may change places.
     */
    unsigned detail;
    bool has_result;
    int64_t result;
    ARRAY(struct condition) conditions;
};

/* Parses "KIND NUMBER DETAIL [RESULT]". Returns false if the text is malformed. */
bool rewrites_add(const char *text);
/* Parses "SIDE ARGUMENT VALUE" as a condition of the latest rule. The text must not be freed. */
bool rewrites_add_condition(const char *text);

/* Returns the first rule of this kind that applies to one side's call, or NULL. */
const struct rewrite *rewrite_for(enum rewrite_kind kind, enum side side,
                                  const struct record *call);
/* Returns a mask in which bit N is set if argument N may differ. */
unsigned rewrites_accept(const struct record *live, const struct record *second);
bool rewrites_let_swap(const struct record *live, const struct record *second);
