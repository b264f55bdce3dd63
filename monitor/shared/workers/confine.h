/* Workers read what an attacker may have written, so they can do next to nothing. */
#pragma once

#include "core/base.h"

/* Root becomes this user. Nobody keeps a capability, or can gain one. */
bool drop_privileges(uint32_t user, uint32_t group);
/* For all threads, which must be past their start. */
bool confine_workers(bool has_checks);
