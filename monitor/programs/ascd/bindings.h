/* Works out what a starting program adds to the rules that its process has in the kernel already.
 */
#pragma once

#include "daemon.h"

/*
 * Returns the LSM that should take this table for the process /proc/PID. That is an older one if
 * the program has executed itself there, since its state and its callers are known only to that.
 */
const struct kernel *lsm_for(const struct daemon *daemon, int process,
                             const struct asc_table *table);

/* Fills in the kernel's record of the process, and returns false if it has none. */
bool find_record(const struct kernel *kernel, int process, struct asc_lsm_process *record);
/* Can one of the record's bindings take the place of this table's? This needs kernel_lock. */
bool has_stand_in(const struct kernel *kernel, const struct asc_lsm_process *record,
                  const struct asc_table *table);
