/* Gives each attachment key a slot at its first use, and runs the keys' destructors. */
#include "attachments.h"

#include "common.h"

/* These are indexed by slot. */
static struct attachment_key *keys[1 + MAX_ATTACHMENT_KEYS];
static size_t last_slot;

static void assign_slot(struct attachment_key *key) {
    if (last_slot == MAX_ATTACHMENT_KEYS)
        abort();
    key->slot = ++last_slot;
    keys[key->slot] = key;
}

void *attachment_set(struct attachments *attachments, struct attachment_key *key, void *data) {
    if (!key->slot)
        assign_slot(key);
    void *earlier = attachments->slots[key->slot];
    attachments->slots[key->slot] = data;
    if (earlier)
        key->destroy(earlier);
    return data;
}

void *attachment_ensure(struct attachments *attachments, struct attachment_key *key, size_t size) {
    return attachment_get(attachments, key) ?: attachment_set(attachments, key, allocate(size));
}

void *attachment_take(struct attachments *attachments, const struct attachment_key *key) {
    void *data = attachments->slots[key->slot];
    attachments->slots[key->slot] = NULL;
    return data;
}

void attachments_move(struct attachments *to, struct attachments *from) {
    for (size_t slot = 1; slot <= last_slot; slot++)
        if (from->slots[slot])
            attachment_set(to, keys[slot], attachment_take(from, keys[slot]));
}

void attachments_destroy(struct attachments *attachments) {
    for (size_t slot = 1; slot <= last_slot; slot++)
        attachment_set(attachments, keys[slot], NULL);
}
