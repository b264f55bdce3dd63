/* A program as one exec laid it out: its sealed table, placed at the addresses it was given. */
#pragma once

#include "admission/layout.h"
#include "base/attachments.h"
#include "base/process.h"
#include "sealed.h"

/* The threads and the forks of a process share one image, until they exec. */
struct image {
    size_t references;
    uint64_t serial; /* No two images ever have the same. */
    bool admitted;   /* This is false for a plain image, which has no policy of its own. */
    struct sealed sealed;
    struct asc_layout layout;
    char *program;
    struct asc_file_identity standard_error;

    bool is_unreadable; /* It was not admitted because one of its files could not be opened. */
    bool has_rules_in_kernel;
    /* While libraries are expected, this stays open in case the process closes itself to us. */
    int maps;
    struct attachments attachments; /* They are destroyed with the last reference. */
};

/* Returns NULL for a plain image. */
static inline const struct asc_header *image_header(const struct image *image) {
    return image->layout.policy.header;
}

struct image *image_new(void);
struct image *image_share(struct image *image);
void image_release(struct image *image);
/*
 * Gives a plain image the policy and the attachments of `admitted`, for all the tasks that share
 * it. It keeps its own attachments too. `admitted` is then good only for image_release.
 */
void image_adopt(struct image *plain, struct image *admitted);

/*
 * Leaves the image's deep rules to the LSM. The filter or the tracer still refuses the calls that
 * would bypass them.
 */
void image_leave_to_kernel(struct image *image);

/* Do both images come from the same install of one program? */
bool image_has_same_seal(const struct image *a, const struct image *b);
