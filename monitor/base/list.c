/* Links and unlinks the nodes of a list. */
#include "list.h"

static void insert_between(struct list *list, struct list_node *node, struct list_node *previous,
                           struct list_node *next) {
    *node = (struct list_node){.next = next, .previous = previous};
    *(previous ? &previous->next : &list->first) = node;
    *(next ? &next->previous : &list->last) = node;
}

void list_append(struct list *list, struct list_node *node) {
    insert_between(list, node, list->last, NULL);
}

void list_prepend(struct list *list, struct list_node *node) {
    insert_between(list, node, NULL, list->first);
}

void list_remove(struct list *list, struct list_node *node) {
    *(node->previous ? &node->previous->next : &list->first) = node->next;
    *(node->next ? &node->next->previous : &list->last) = node->previous;
    *node = (struct list_node){0};
}
