/* Checks a table's tags with keyed BLAKE2b from libsodium. */
#include "tags.h"

#include <errno.h>
#include <sodium.h>

static void blake2b(const void *key, const struct asc_bytes *parts, size_t count,
                    uint8_t tag[ASC_TAG_SIZE]) {
    crypto_generichash_state state = *(const crypto_generichash_state *)key;
    for (size_t i = 0; i < count; i++)
        crypto_generichash_update(&state, parts[i].start, parts[i].size);
    crypto_generichash_final(&state, tag, ASC_TAG_SIZE);
    sodium_memzero(&state, sizeof state);
}

bool store_read_mac_key(const struct store *store, uint8_t key[ASC_KEY_SIZE]) {
    return store_derive_key(store, ASC_MAC_KEY_LABEL, key);
}

static bool tags_are_authentic(const struct asc_table *table, const uint8_t key[ASC_KEY_SIZE]) {
    crypto_generichash_state keyed;
    crypto_generichash_init(&keyed, key, ASC_KEY_SIZE, ASC_TAG_SIZE);

    bool authentic = asc_header_is_authentic(table, blake2b, &keyed);
    for (uint32_t i = 0; authentic && i < table->header->descriptor_count; i++)
        authentic = asc_descriptor_is_authentic(table, i, blake2b, &keyed);
    sodium_memzero(&keyed, sizeof keyed);
    return authentic;
}

bool store_check_tags(const struct store *store, const struct asc_table *table,
                      struct failure *failure) {
    uint8_t key[ASC_KEY_SIZE];
    if (store_key_is_withheld())
        return store_check_signature(store, table, failure);
    if (!store_read_mac_key(store, key))
        return errno == EACCES || errno == ENOENT ? store_check_signature(store, table, failure)
                                                  : store_fail_to_read(store, "key", failure);
    bool authentic = tags_are_authentic(table, key);
    sodium_memzero(key, sizeof key);
    return authentic || store_check_retiring_key(store, table, "key", failure);
}
