/* The key to one program's pages. Its table has it, in a box that a store's key opens. */
#pragma once

#include "sealed.h"

/* `sealed` must have been checked. */
bool page_key_unbox(const struct store *store, const struct sealed *sealed,
                    uint8_t key[ASC_KEY_SIZE], struct failure *failure);

/* From the store if `user` owns its key, and otherwise from its ascd. */
bool page_key_obtain(const struct store *store, const struct sealed *sealed, uint32_t user,
                     const struct asc_page_request *request, uint8_t key[ASC_KEY_SIZE],
                     struct failure *failure);
