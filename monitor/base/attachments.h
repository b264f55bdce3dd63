/*
 * An attachment is private data that a module keeps with a task, a group or an image. The code
 * that manages those structures sees only an opaque pointer and its destructor:
 *
 *     static struct attachment_key held_key = {.destroy = free};
 *
 *     attachment_set(&task->attachments, &held_key, held);
 *     struct held *held = attachment_get(&task->attachments, &held_key);
 */
#pragma once

#include <stddef.h>

/* This bounds the number of keys in one executable. A process that uses more aborts. */
#define MAX_ATTACHMENT_KEYS 32

/* A module defines one static key for each kind of data. */
struct attachment_key {
    void (*destroy)(void *data); /* It is never called with NULL. */
    size_t slot;                 /* Leave this zero. It is assigned when data is first set. */
};

/* All zeros means that nothing is attached. */
struct attachments {
    void *slots[1 + MAX_ATTACHMENT_KEYS];
};

/* Returns NULL if nothing is attached under this key. */
static inline void *attachment_get(const struct attachments *attachments,
                                   const struct attachment_key *key) {
    return attachments->slots[key->slot];
}

/* Attaches `data`, which may be NULL, and returns it. Any earlier data is destroyed. */
void *attachment_set(struct attachments *attachments, struct attachment_key *key, void *data);
/* Like attachment_get, but attaches `size` zeroed bytes if nothing is there yet. */
void *attachment_ensure(struct attachments *attachments, struct attachment_key *key, size_t size);
/* Detaches the data without destroying it. The caller then owns it. */
void *attachment_take(struct attachments *attachments, const struct attachment_key *key);

/* Moves all that `from` has. Each item replaces the one that `to` has under the same key. */
void attachments_move(struct attachments *to, struct attachments *from);
void attachments_destroy(struct attachments *attachments);
