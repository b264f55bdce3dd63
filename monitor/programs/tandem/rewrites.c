#include "rewrites.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

static struct rewrite *rewrites;
static size_t count;

#define FOR_EACH_REWRITE(each)                                                                     \
    for (const struct rewrite *each = rewrites; each < rewrites + count; each++)

bool rewrites_add(const char *text) {
    struct rewrite rewrite = {0};
    char kind = 0;
    int parts = sscanf(text, "%c %" SCNu32 " %u %" SCNd64, &kind, &rewrite.number, &rewrite.detail,
                       &rewrite.result);
    rewrite.kind = (enum rewrite_kind)kind, rewrite.has_result = parts == 4;
    rewrites = resize(rewrites, count + 1, sizeof rewrite);
    rewrites[count++] = rewrite;
    return parts >= 3;
}

bool rewrites_add_condition(const char *text) {
    unsigned side, argument;
    int length = 0;
    if (!count || sscanf(text, "%u %u%n", &side, &argument, &length) != 2 || !text[length])
        return false;
    struct rewrite *last = &rewrites[count - 1];
    last->conditions =
        resize(last->conditions, last->condition_count + 1, sizeof *last->conditions);
    last->conditions[last->condition_count++] =
        (struct condition){side, argument, text + length + 1};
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
    for (size_t i = 0; i < rewrite->condition_count; i++)
        if (rewrite->conditions[i].side == side && !holds(&rewrite->conditions[i], call))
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
