#include "image.h"

#include "core/watch.h"

struct image *image_new(void) {
    static uint64_t serial;
    struct image *image = allocate(sizeof *image);
    *image = (struct image){.references = 1, .sealed = SEALED_INIT, .maps = -1, .serial = serial++};
    return image;
}

struct image *image_share(struct image *image) {
    image->references++;
    return image;
}

void image_release(struct image *image) {
    if (!image || --image->references > 0)
        return;
    attachments_destroy(&image->attachments);
    for (size_t i = 0; i < image->placement_count; i++)
        free(image->placements[i].mapping.path);
    free(image->placements);
    free(image->policy.grants);
    if (image->policy.numbers)
        free(image->policy.numbers->code);
    free(image->policy.numbers);
    free(image->fallback_cause);
    free(image->program);
    close_descriptor(&image->maps);
    sealed_free(&image->sealed);
    free(image);
}

void image_adopt(struct image *plain, struct image *admitted) {
    attachments_move(&plain->attachments, &admitted->attachments);
    struct image old_plain = *plain, old_admitted = *admitted;
    *plain = old_admitted;
    plain->references = old_plain.references;
    plain->attachments = old_plain.attachments;
    *admitted = old_plain;
    admitted->references = old_admitted.references;
    admitted->attachments = old_admitted.attachments;
}

void image_leave_to_kernel(struct image *image) {
    struct asc_header *header = (struct asc_header *)image->sealed.table.header; /* our own copy */
    image->has_rules_in_kernel = asc_has_deep_rules(header);
    header->flags |= header->inspected ? ASC_FLAG_GUARDED : 0;
    header->inspected = header->move_count = 0;
    memset(header->tracked, 0, sizeof header->tracked);
}

bool image_has_same_seal(const struct image *a, const struct image *b) {
    return a == b ||
           (a->admitted && b->admitted &&
            asc_equal(a->sealed.table.seal, b->sealed.table.seal, sizeof(struct asc_seal)));
}

void image_grant(struct image *image, const struct asc_grant *grants, size_t count) {
    struct asc_policy *policy = &image->policy;
    size_t old = policy->grant_count;
    policy->grant_count += count;
    policy->grants = resize(policy->grants, policy->grant_count, sizeof *grants);
    /* A merge from the back, which needs no second array. */
    while (count > 0) {
        struct asc_grant *slot = &policy->grants[old + count - 1];
        *slot = old > 0 && policy->grants[old - 1].site > grants[count - 1].site
                    ? policy->grants[--old]
                    : grants[--count];
    }
}

/* A site is the address after its instruction, which may be the mapping's last. */
static bool holds(const struct mapping *mapping, uint64_t site) {
    return site > mapping->start && site <= mapping->end;
}

const struct placement *image_placement_at(const struct image *image, uint64_t site) {
    for (size_t i = 0; i < image->placement_count; i++)
        if (holds(&image->placements[i].mapping, site))
            return &image->placements[i];
    return NULL;
}

bool image_grant_object(struct image *image, uint32_t object, uint64_t bias,
                        const struct mapping *mapping) {
    /* An unchanged library's descriptors are stale too, since its callers have changed. */
    if (image->policy.numbers)
        return false;
    const struct asc_table *table = &image->sealed.table;
    SCOPED_MEMORY struct asc_grant *grants =
        resize(NULL, table->header->descriptor_count, sizeof *grants);
    size_t count = 0;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        const struct asc_descriptor *descriptor = &table->descriptors[i];
        uint64_t site = bias + descriptor->site;
        if (descriptor->object == object && holds(mapping, site))
            grants[count++] = (struct asc_grant){site, table->rules + descriptor->first_rule,
                                                 descriptor->rule_count, descriptor->number, false};
    }
    image_grant(image, grants, count);
    return count > 0;
}

static void remove_placement(struct image *image, struct placement *placement) {
    struct asc_policy *policy = &image->policy;
    size_t kept = 0;
    for (size_t i = 0; i < policy->grant_count; i++)
        if (!holds(&placement->mapping, policy->grants[i].site))
            policy->grants[kept++] = policy->grants[i];
    policy->grant_count = kept;
    free(placement->mapping.path);
    *placement = image->placements[--image->placement_count];
}

void image_place(struct image *image, uint32_t object, uint64_t bias,
                 const struct mapping *mapping) {
    for (size_t i = image->placement_count; i-- > 0;) {
        const struct mapping *old = &image->placements[i].mapping;
        if (old->start < mapping->end && mapping->start < old->end)
            remove_placement(image, &image->placements[i]);
    }
    struct placement placement = {*mapping, bias, object,
                                  image_grant_object(image, object, bias, mapping)};
    placement.mapping.path = copy_string(mapping->path);
    image->placements = resize(image->placements, image->placement_count + 1, sizeof placement);
    image->placements[image->placement_count++] = placement;
}
