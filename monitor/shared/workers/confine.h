/* Workers read what an attacker may have written, so they are confined to a few system calls. */
#pragma once

#include "core/base.h"

/* Drops all capabilities for good. A process that runs as root also becomes this user and group. */
bool drop_privileges(uint32_t user, uint32_t group);
/* Installs the filter in all threads, which must have finished starting. */
bool confine_workers(bool has_checks);
