/*
 * Refuses the calls that would get round the kernel verifier's path and address rules, in a program
 * that has no tracer to do that. Landlock needs none of this, since it knows files by their inodes.
 */
#pragma once

#include "filter.h"

/* The runtime has no GOT, through which the compiler would otherwise take a function's address. */
#pragma GCC visibility push(hidden)

/* Would the kernel verifier's rules no longer hold after this native call? */
bool asc_evades_rules(const struct asc_call *call);

/* Guards a native call with this number, and goes on at `next` if it may run. */
asc_label asc_guard_call(struct asc_compiler *compiler, uint32_t number, asc_label next);
/* Guards any call of a child, which may also use io_uring or a foreign ABI. */
asc_label asc_guard_child(struct asc_compiler *compiler, asc_label next);

#pragma GCC visibility pop
