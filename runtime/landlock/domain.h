/* The parts of entering Landlock. */
#pragma once

#include "landlock.h"

#include "admission/assembler.h"
#include "admission/landlock.h"

/* A table's rules, as this kernel divides them. */
struct domain {
    const struct asc_table *table;
    long abi;
    uint32_t taken; /* Landlock enforces these families. */
    uint32_t left;  /* ascd or the tracer enforces these. */
    bool is_traced;
};

#define USE_THE_TRACER "install the program without `paths: landlock` and `signals: own`"
#define SOCKET_FAMILIES (ASC_FAMILY_CONNECT | ASC_FAMILY_BIND)

/* Returns the descriptor of a ruleset with the table's allowances. */
long make_ruleset(const struct domain *domain, const struct asc_context *handler);
/* Compiles the filter that refuses whatever would get round the ruleset. It lies in `assembler`. */
struct sock_fprog compile_guard(struct asc_assembler *assembler, const struct domain *domain);
