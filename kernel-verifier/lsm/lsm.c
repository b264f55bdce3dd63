/* The LSM is one unit: the rule check that the tracer also uses, and the hooks around it. */
// clang-format off
#include <linux/bpf.h>

/* libbpf declares weak kernel functions, so its headers must come before the pragma. */
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#pragma clang attribute push(__attribute__((internal_linkage)), apply_to = function)
#include "bpf.h"
#include "core/address.c"
#include "core/mac.c"
#include "core/pattern.c"
#include "core/unwind.c"
#pragma clang attribute pop

VERIFIED_ONCE bool matches(uint64_t pattern, uint64_t name) {
    return asc_pattern_matches((const char *)pattern, (const char *)name);
}
#define asc_pattern_matches(pattern, name) matches((uint64_t)(pattern), (uint64_t)(name))
#include "core/rules.c"

/* The kernel offers the helpers that an LSM needs only under a GPL-compatible licence. */
char terms[] SEC("license") = "Dual MIT/GPL";

#include "linux.h"
#include "blake2b.c"
#include "tasks.c"
#include "names.c"
#include "callers.c"
#include "request.c"
#include "states.c"
#include "admit.c"
#include "decide.c"
#include "files.c"
#include "sockets.c"
#include "protect.c"
