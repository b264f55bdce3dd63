/* Maps a recorded run's tokens to those of the replayed program. */
#include "tokens.h"

#include <search.h>

struct pair {
    uint64_t recorded, own;
};

static int compare_pairs(const void *left, const void *right) {
    const struct pair *a = left, *b = right;
    return (a->recorded > b->recorded) - (a->recorded < b->recorded);
}

static struct pair *find(const struct tokens *tokens, uint64_t recorded) {
    struct pair **node = tfind(&(struct pair){.recorded = recorded}, &tokens->pairs, compare_pairs);
    return node ? *node : NULL;
}

static void remember(struct tokens *tokens, struct pair pair) {
    struct pair *known = find(tokens, pair.recorded);
    if (known)
        *known = pair;
    else if (pair.recorded != pair.own &&
             !tsearch(memcpy(allocate(sizeof pair), &pair, sizeof pair), &tokens->pairs,
                      compare_pairs))
        _exit(EXIT_FAILURE);
}

void tokens_learn(struct tokens *tokens, const struct record *recorded, const struct record *own) {
    const struct field *a = NULL, *b = NULL;
    while ((a = next_field(recorded, a)) && (b = next_field(own, b)))
        if (a->kind == FIELD_TOKEN && b->kind == FIELD_TOKEN)
            remember(tokens, (struct pair){.recorded = (uint64_t)number_in(a),
                                           .own = (uint64_t)number_in(b)});
}

uint64_t tokens_translate(const struct tokens *tokens, uint64_t recorded) {
    const struct pair *pair = find(tokens, recorded);
    return pair ? pair->own : recorded;
}

static void copy_node(const void *node, VISIT visit, void *to) {
    if (visit == leaf || visit == postorder)
        remember(to, **(struct pair *const *)node);
}

void tokens_copy(struct tokens *to, const struct tokens *from) {
    *to = (struct tokens){0};
    twalk_r(from->pairs, copy_node, to);
}

void tokens_free(struct tokens *tokens) {
    tdestroy(tokens->pairs, free);
    tokens->pairs = NULL;
}
