/* Parses the rewrite rules, and finds those that apply to a call. */
#include "rewrites.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

static ARRAY(struct rewrite) rewrites;

#define FOR_EACH_REWRITE(each) FOR_EACH_IN_ARRAY (each, &rewrites)

bool rewrites_add(const char *text) {
    struct rewrite rewrite = {0};
    char kind = 0;
    int parts = sscanf(text, "%c %" SCNu32 " %u %" SCNd64, &kind, &rewrite.number, &rewrite.detail,
                       &rewrite.result);
    rewrite.kind = (enum rewrite_kind)kind;
    rewrite.has_result = parts == 4;
    ARRAY_APPEND(&rewrites, rewrite);
    return parts >= 3;
}

bool rewrites_add_condition(const char *text) {
    unsigned side, argument;
    int length = 0;
    if (!rewrites.count || sscanf(text, "%u %u%n", &side, &argument, &length) != 2 || !text[length])
        return false;
    struct rewrite *last = &rewrites.items[rewrites.count - 1];
    ARRAY_APPEND(
        &last->conditions,
        (struct condition){.side = side, .argument = argument, .value = text + length + 1});
    return true;
}

static bool holds(const struct condition *condition, const struct record *call) {
    const struct field *field = find_field(call, condition->argument);
    char *end;
    if (field && field->kind <= FIELD_ROOM)
        return strtoll(condition->value, &end, 10) == number_in(field) && !*end;
    SCOPED_MEMORY char *text = field ? text_in(field) : NULL;
    return text && fnmatch(condition->value, text, 0) == 0;
}

static bool applies(const struct rewrite *rewrite, enum rewrite_kind kind, enum side side,
                    const struct record *call) {
    if (rewrite->kind != kind || rewrite->number != call->number)
        return false;
    FOR_EACH_IN_ARRAY (condition, &rewrite->conditions)
        if (condition->side == side && !holds(condition, call))
            return false;
    return kind != IGNORE || rewrite->detail == side;
}

const struct rewrite *rewrite_for(enum rewrite_kind kind, enum side side,
                                  const struct record *call) {
    FOR_EACH_REWRITE (rewrite)
        if (applies(rewrite, kind, side, call))
            return rewrite;
    return NULL;
}

unsigned rewrites_accept(const struct record *live, const struct record *second) {
    unsigned arguments = 0;
    FOR_EACH_REWRITE (rewrite)
        if (applies(rewrite, ACCEPT, LIVE, live) && applies(rewrite, ACCEPT, SECOND, second))
            arguments |= rewrite->detail;
    return arguments;
}

bool rewrites_let_swap(const struct record *live, const struct record *second) {
    FOR_EACH_REWRITE (one)
        FOR_EACH_REWRITE (other)
            if (one->detail == other->detail && applies(one, REORDER, LIVE, live) &&
                applies(other, REORDER, SECOND, second))
                return true;
    return false;
}
