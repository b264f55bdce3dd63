/* All uses of the MAC key. asc-verifier and ascd link this file, and asc-tracer must not. */
#pragma once

#include "store.h"

/* Only the key's owner and root can read it. */
bool store_read_mac_key(const struct store *store, uint8_t key[ASC_KEY_SIZE]);

/* Checks every tag if the key is readable, and the signature if it is not. */
seal_check store_check_tags;
