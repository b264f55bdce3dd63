/* A program as one exec laid it out: its sealed table, placed at the addresses it was given. */
#pragma once

#include "check.h"
#include "process.h"
#include "sealed.h"

struct placement {
    uint64_t start, end, bias;
    char *path;
    bool has_sites;
};

/* Shared by the threads and the forks of a process, until they exec. */
struct image {
    size_t references;
    bool admitted; /* false for a plain child, which no site rule binds */
    struct sealed sealed;
    struct asc_policy policy;
    bool needs_tracer;
    struct placement *placements;
    size_t placement_count;
    struct asc_file_identity standard_error;
    char *program;
    uint64_t *audited; /* what audit mode has explained already */
    size_t audited_count;
};

struct image *image_new(void);
struct image *image_share(struct image *image);
void image_release(struct image *image);
/* Exchanges their contents, for all the tasks that share them. */
void image_swap(struct image *a, struct image *b);

/* Checks the program that holds `preamble`, and all that is mapped beside it. */
bool image_admit(struct image *image, int process, uint64_t preamble, uint32_t user,
                 struct failure *failure);

/*
 * Looks for a library that was loaded at `site` after admission, and grants its sites. Returns
 * ASC_ALLOWED if the call should be checked again, and otherwise why not.
 */
enum asc_verdict image_place_late(struct image *image, int process, uint64_t site);

void image_grant(struct image *image, const struct asc_grant *grants, size_t count);
const struct placement *image_placement_at(const struct image *image, uint64_t site);
