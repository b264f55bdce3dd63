/* A layout is a table, placed at the addresses that one exec has given the program's objects. */
#pragma once

#include "core/check.h"
#include "core/table.h"
#include "maps.h"

#define ASC_NO_OBJECT UINT32_MAX

/* The host's heap. If it runs out, the host must end the process, which refuses the start. */
struct asc_heap {
    /* Works like reallocarray, but never returns NULL. */
    void *(*resize)(void *memory, size_t count, size_t size);
    void (*release)(void *memory);
};

/* An executable mapping, and the table's object whose code is in it. */
struct asc_placement {
    struct asc_mapping mapping; /* Here the mapping owns its path. */
    uint64_t bias;
    uint32_t object; /* This is an index in the table, or ASC_NO_OBJECT. */
    bool has_sites;
};

/* A layout starts as all zeros, except for its heap. */
struct asc_layout {
    const struct asc_heap *heap;
    struct asc_table table;   /* The host keeps the bytes that it points into. */
    struct asc_policy policy; /* asc_compile_filter and asc_check take this. */
    struct asc_placement *placements;
    size_t placement_count;
    struct asc_rule *handler_rules; /* The SIGSYS handler's grants point into these. */

    /* If this is set, it names the file that made the policy numbers-only. */
    char *fallback_cause;
    bool needs_tracer;      /* A filter alone won't do, even if Landlock takes all that it can. */
    bool expects_libraries; /* Libraries with sites of their own may be loaded later. */
};

void asc_layout_free(struct asc_layout *layout);
/* The copy is on the layout's heap. */
char *asc_layout_copy_string(const struct asc_layout *layout, const char *string);

/* `grants` must be sorted by site. */
void asc_grant(struct asc_layout *layout, const struct asc_grant *grants, size_t count);
/* Grants those of an object's descriptors that land in `mapping`, and says if there were any. */
bool asc_grant_object(struct asc_layout *layout, uint32_t object, uint64_t bias,
                      const struct asc_mapping *mapping);
/* Puts an object in the place of whatever was known at these addresses. */
void asc_place(struct asc_layout *layout, uint32_t object, uint64_t bias,
               const struct asc_mapping *mapping);
/* Returns NULL if nothing has been placed at this site. */
const struct asc_placement *asc_placement_at(const struct asc_layout *layout, uint64_t site);

static inline bool asc_is_unknown_library(const struct asc_placement *placement) {
    return placement->object == ASC_NO_OBJECT && placement->mapping.kind == ASC_MAPPED_FILE;
}
