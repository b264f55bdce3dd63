/* Rewrite rules, as the asc command hands them over. docs/guides/tandem.md has their language. */
#pragma once

#include "shared/capture/record.h"

enum side { LIVE, SECOND };

struct rewrite {
    enum rewrite_kind { IGNORE = 'i', ACCEPT = 'a', RESIZE = 's', REORDER = 'o' } kind;
    uint32_t number;
    unsigned detail; /* the side to ignore it on, a bit for each argument to accept, or the group */
    bool has_result;
    int64_t result;
    struct condition {
        enum side side;
        unsigned argument;
        const char *value; /* a number, or a pattern for a string */
    } * conditions;
    size_t condition_count;
};

/* "KIND NUMBER DETAIL [RESULT]", and "SIDE ARGUMENT VALUE" for the last of those. */
bool rewrites_add(const char *text);
bool rewrites_add_condition(const char *text);

/* The first rule of this kind for one side's call, or NULL. */
const struct rewrite *rewrite_for(enum rewrite_kind kind, enum side side,
                                  const struct record *call);
/* A bit for each argument that may differ. */
unsigned rewrites_accept(const struct record *live, const struct record *second);
bool rewrites_let_swap(const struct record *live, const struct record *second);
