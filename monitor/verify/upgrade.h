/*
 * Tells an upgrade from a substitution. An upgrade is a trusted file to which a sealed library's
 * name now leads, with the trusted files that it newly depends on.
 */
#pragma once

#include "base/process.h"
#include "sealed.h"

/* A process whose libraries are in question. */
struct upgrade_scope {
    const struct sealed *sealed;
    int process, root;
    const char *program; /* This is the path as /proc shows it. */
};

/*
 * Requires each of these files, which the seal doesn't know, to be part of an upgrade. Returns the
 * path of a sealed library that has been replaced, or NULL with the failure.
 */
const char *upgrade_explain(const struct upgrade_scope *scope, const struct mappings *unknown,
                            struct failure *failure);

/* Requires that this sealed library, which has changed but is not loaded, is trusted. */
bool upgrade_check_unloaded(const struct upgrade_scope *scope, uint32_t object,
                            struct failure *failure);

/*
 * Is `mapping`, one of `all`, part of an upgrade? An unsealed program names no libraries, so any
 * trusted file will do for it.
 */
bool upgrade_covers(const struct upgrade_scope *scope, const struct mappings *all,
                    const struct asc_mapping *mapping);
