/* Keeps a layout's placements, and the sorted grants that follow from them. */
#include "layout.h"

#include "cstring.h"

void asc_layout_free(struct asc_layout *layout) {
    const struct asc_heap *heap = layout->heap;
    for (size_t i = 0; i < layout->placement_count; i++)
        heap->release(layout->placements[i].mapping.path);
    heap->release(layout->placements);
    heap->release(layout->policy.grants);
    if (layout->policy.numbers)
        heap->release(layout->policy.numbers->code);
    heap->release(layout->policy.numbers);
    heap->release(layout->handler_rules);
    heap->release(layout->fallback_cause);
}

char *asc_layout_copy_string(const struct asc_layout *layout, const char *string) {
    size_t size = asc_length(string) + 1;
    char *copy = layout->heap->resize(NULL, size, 1);
    asc_copy_bytes(copy, string, size);
    return copy;
}

void asc_grant(struct asc_layout *layout, const struct asc_grant *grants, size_t count) {
    struct asc_policy *policy = &layout->policy;
    size_t old = policy->grant_count;
    policy->grant_count += count;
    policy->grants = layout->heap->resize(policy->grants, policy->grant_count, sizeof *grants);
    /* Merging from the back needs no second array. */
    while (count > 0) {
        struct asc_grant *slot = &policy->grants[old + count - 1];
        *slot = old > 0 && policy->grants[old - 1].site > grants[count - 1].site
                    ? policy->grants[--old]
                    : grants[--count];
    }
}

/* A site is the address after its instruction, which may be the mapping's last. */
static bool holds(const struct asc_mapping *mapping, uint64_t site) {
    return site > mapping->start && site <= mapping->end;
}

const struct asc_placement *asc_placement_at(const struct asc_layout *layout, uint64_t site) {
    for (size_t i = 0; i < layout->placement_count; i++)
        if (holds(&layout->placements[i].mapping, site))
            return &layout->placements[i];
    return NULL;
}

bool asc_grant_object(struct asc_layout *layout, uint32_t object, uint64_t bias,
                      const struct asc_mapping *mapping) {
    /* An unchanged library's descriptors are stale too, since its callers have changed. */
    if (layout->policy.numbers)
        return false;
    const struct asc_table *table = &layout->table;
    struct asc_grant *grants =
        layout->heap->resize(NULL, table->header->descriptor_count, sizeof *grants);
    size_t count = 0;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        const struct asc_descriptor *descriptor = &table->descriptors[i];
        uint64_t site = bias + descriptor->site;
        if (descriptor->object == object && holds(mapping, site))
            grants[count++] = (struct asc_grant){
                .site = site,
                .rules = table->rules + descriptor->first_rule,
                .rule_count = descriptor->rule_count,
                .number = descriptor->number,
            };
    }
    asc_grant(layout, grants, count);
    layout->heap->release(grants);
    return count > 0;
}

static void remove_placement(struct asc_layout *layout, struct asc_placement *placement) {
    struct asc_policy *policy = &layout->policy;
    size_t kept = 0;
    for (size_t i = 0; i < policy->grant_count; i++)
        if (!holds(&placement->mapping, policy->grants[i].site))
            policy->grants[kept++] = policy->grants[i];
    policy->grant_count = kept;
    layout->heap->release(placement->mapping.path);
    *placement = layout->placements[--layout->placement_count];
}

void asc_place(struct asc_layout *layout, uint32_t object, uint64_t bias,
               const struct asc_mapping *mapping) {
    for (size_t i = layout->placement_count; i-- > 0;) {
        const struct asc_mapping *old = &layout->placements[i].mapping;
        if (old->start < mapping->end && mapping->start < old->end)
            remove_placement(layout, &layout->placements[i]);
    }
    struct asc_placement placement = {
        .mapping = *mapping,
        .bias = bias,
        .object = object,
        .has_sites = asc_grant_object(layout, object, bias, mapping),
    };
    placement.mapping.path = asc_layout_copy_string(layout, mapping->path);
    layout->placements =
        layout->heap->resize(layout->placements, layout->placement_count + 1, sizeof placement);
    layout->placements[layout->placement_count++] = placement;
}
