/* A program as one exec laid it out: its sealed table, placed at the addresses it was given. */
#pragma once

#include "base/attachments.h"
#include "base/process.h"
#include "core/check.h"
#include "sealed.h"

struct placement {
    struct mapping mapping; /* which owns its path here */
    uint64_t bias;
    uint32_t object; /* or NO_OBJECT */
    bool has_sites;
};

/* Shared by the threads and the forks of a process, until they exec. */
struct image {
    size_t references;
    bool admitted; /* false for a plain child, which no site rule binds */
    struct sealed sealed;
    struct asc_policy policy;
    char *fallback_cause; /* the file because of which it runs by numbers only, or NULL */
    bool needs_tracer;
    bool is_unreadable; /* why it was not admitted: a file of its own could not be opened */
    bool has_rules_in_kernel;
    bool expects_libraries; /* with sites that admission could not place */
    int maps;               /* then kept open, in case the process closes itself to the tracer */
    struct placement *placements;
    size_t placement_count;
    struct asc_file_identity standard_error;
    char *program;
    uint64_t serial; /* no two images ever have the same */
    struct attachments attachments;
};

struct image *image_new(void);
struct image *image_share(struct image *image);
void image_release(struct image *image);
/*
 * Gives a plain image the policy and the attachments of `admitted`, for all the tasks that share
 * it. It keeps its own attachments too. `admitted` is then good only for image_release.
 */
void image_adopt(struct image *plain, struct image *admitted);

/* The LSM has its deep rules. What is left of them here is to refuse the bypasses. */
void image_leave_to_kernel(struct image *image);

/* Do both come from one install? */
bool image_has_same_seal(const struct image *a, const struct image *b);

/* `grants` must be sorted. */
void image_grant(struct image *image, const struct asc_grant *grants, size_t count);
/* Grants those of an object's descriptors that land in `mapping`, and says if there were any. */
bool image_grant_object(struct image *image, uint32_t object, uint64_t bias,
                        const struct mapping *mapping);
/* Puts an object in place of whatever was known at these addresses. */
void image_place(struct image *image, uint32_t object, uint64_t bias,
                 const struct mapping *mapping);
const struct placement *image_placement_at(const struct image *image, uint64_t site);
