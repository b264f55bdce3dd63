/*
 * An intrusive, doubly linked list. An item holds one node for each list that it can be in:
 *
 *     struct pool { int channel; struct list_node node; };
 *     static struct list pools;
 *
 *     list_append(&pools, &pool->node);
 *     FOR_EACH_IN_LIST (struct pool, pool, &pools, node)
 *         close(pool->channel);
 *
 * A list that is all zeros is empty. The list never allocates or frees anything.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list_node {
    struct list_node *next, *previous;
};

struct list {
    struct list_node *first, *last;
};

void list_append(struct list *list, struct list_node *node);
void list_prepend(struct list *list, struct list_node *node);
/* The node must be in this list. */
void list_remove(struct list *list, struct list_node *node);

static inline bool list_is_empty(const struct list *list) {
    return !list->first;
}

static inline void *list_item_at(const struct list_node *node, size_t offset) {
    return node ? (char *)node - offset : NULL;
}

/* Gives the item that holds `node` as its field `member`, or NULL if `node` is NULL. */
#define LIST_ITEM(type, node, member) ((type *)list_item_at(node, offsetof(type, member)))

/* Declares `item`. The loop's body may remove the current item only if it then leaves the loop. */
#define FOR_EACH_IN_LIST(type, item, list, member)                                                 \
    for (type *item = LIST_ITEM(type, (list)->first, member); item;                                \
         item = LIST_ITEM(type, item->member.next, member))

/* In this loop, the body may remove and free the current item, but no other. */
#define FOR_EACH_IN_LIST_SAFE(type, item, list, member)                                            \
    for (type *item = LIST_ITEM(type, (list)->first, member), *item##_next = NULL;                 \
         item && ((item##_next = LIST_ITEM(type, item->member.next, member)) || true);             \
         item = item##_next)
