/*
 * Obtains the key to an encrypted program's pages. The program's table has that key in a sealed
 * box, which a store's key opens.
 */
#pragma once

#include "sealed.h"

/* `sealed` must have been checked. */
bool page_key_unbox(const struct store *store, const struct sealed *sealed,
                    uint8_t key[ASC_KEY_SIZE], struct failure *failure);

/*
 * Gets the key from the store if `user` owns the store's key, and otherwise from the store's ascd.
 */
bool page_key_obtain(const struct store *store, const struct sealed *sealed, uint32_t user,
                     const struct asc_page_request *request, uint8_t key[ASC_KEY_SIZE],
                     struct failure *failure);
