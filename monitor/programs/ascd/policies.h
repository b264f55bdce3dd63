/* Manages the tables in the kernel's memory. Each function here needs kernel_lock. */
#pragma once

#include "kernel.h"

/* Returns the policy that has this table, or zero. */
uint32_t policies_find(const struct kernel *kernel, const void *bytes, size_t size);
/*
 * Finds this table, or has the kernel check its tags and take it. Returns zero or an errno value:
 * EKEYREJECTED for a forgery, and ENOSPC if the running programs' tables leave no room.
 */
int policies_add(const struct kernel *kernel, const void *bytes, size_t size, uint32_t *policy);
/* Attaches the hooks that the table's state rules need in order to see calls return. */
bool policies_observe(const struct kernel *kernel, const struct asc_table *table);
/* Detaches those again where no program needs them, since all processes pay for them. */
void policies_stop_observing(const struct kernel *kernel);

/* Returns false if the policy has no table. */
bool policies_view(const struct kernel *kernel, uint32_t policy, struct asc_table *table);
size_t policies_count(const struct kernel *kernel);
/* Returns an upper bound on the number of admitted processes. */
uint64_t policies_users(const struct kernel *kernel);
