/* Writes the stubs of an object's detours, and the jumps to them. */
#include "dispatch.h"
#include "support/patch.h"

/* The stubs of one object. A bare one follows them, whose gate the SIGSYS handler may use. */
struct stubs {
    const struct stub *items;
    uint32_t count;
    uintptr_t bias;
};

static struct stubs of_loader;
static bool has_patched;

bool has_detours(void) {
    return has_patched;
}

static struct stubs divert(struct patcher *patcher, const struct asc_footprint *footprint,
                           uintptr_t bias) {
    const struct asc_detour *records = (const void *)(footprint + 1);
    uint32_t count = footprint->detour_count;
    size_t size = (count + 1) * sizeof(struct stub);
    long address = map_within_reach(bias + footprint->address, footprint->size, size,
                                    is_in_zone(bias) ? take_from_zone(size) : 0);
    if (address < 0) {
        patcher->error = address;
        return (struct stubs){0};
    }

    struct stub stubs[count + 1];
    struct jump jumps[count];
    for (uint32_t i = 0; i < count; i++) {
        /* Whoever has set a breakpoint will put the old byte back, in the middle of our jump. */
        if (is_breakpoint(bias + records[i].address))
            patcher->error = -EBUSY;
        struct asc_detour record = records[i];
        record.address = present_place_of(bias + record.address) - bias;
        jumps[i] = build_stub(&stubs[i], &record, bias, (uintptr_t)address + i * sizeof *stubs);
    }
    stubs[count] = bare_stub();
    write_code(patcher, (uintptr_t)address, stubs, size);
    has_patched = true;
    for (uint32_t i = 0; i < count; i++)
        write_code(patcher, present_place_of(bias + records[i].address), jumps[i].code,
                   records[i].size);
    return (struct stubs){.items = (const struct stub *)address, .count = count, .bias = bias};
}

static bool has_any(const struct asc_footprint *footprint) {
    return footprint && footprint->detour_count;
}

void detour_loader(const struct asc_table *table, uint32_t object, uintptr_t bias) {
    if (!has_any(footprint_of(table, object)))
        return;
    struct patcher patcher = begin_patching();
    struct stubs stubs = divert(&patcher, footprint_of(table, object), bias);
    if (end_patching(&patcher) == 0) {
        of_loader = stubs;
        detours.steers_libraries = true;
    }
}

/* An object has one placement for each of its executable mappings. */
static bool is_first_placement(const struct asc_layout *layout, size_t index) {
    const struct asc_placement *placements = layout->placements;
    for (size_t i = 0; i < index; i++)
        if (placements[i].object == placements[index].object &&
            placements[i].bias == placements[index].bias)
            return false;
    return placements[index].object != ASC_NO_OBJECT;
}

static bool divert_all(struct asc_layout *layout) {
    struct patcher patcher = begin_patching();
    for (size_t i = 0; i < layout->placement_count && !patcher.error; i++) {
        const struct asc_placement *placement = &layout->placements[i];
        if (!is_first_placement(layout, i) ||
            !has_any(footprint_of(&layout->table, placement->object)))
            continue;
        struct stubs stubs = of_loader.items && of_loader.bias == placement->bias
                                 ? of_loader
                                 : divert(&patcher, footprint_of(&layout->table, placement->object),
                                          placement->bias);
        for (uint32_t j = 0; j < stubs.count && !patcher.error; j++)
            grant_stub(layout, &stubs.items[j]);
    }
    return end_patching(&patcher) == 0;
}

/* A site outside the zone would pass for a child's, and Syscall User Dispatch would refuse it. */
static bool has_all_sites_in_zone(const struct asc_policy *policy) {
    return policy->grant_count && is_in_zone(policy->grants[0].site) &&
           is_in_zone(policy->grants[policy->grant_count - 1].site);
}

bool install_detours(struct asc_layout *layout, struct asc_zone *zone) {
    const struct asc_header *header = layout->table.header;
    *zone = (struct asc_zone){.start = zone_start(), .spares_children = spares_children(header)};
    if ((zone->spares_children && !of_loader.items) || !divert_all(layout))
        return false;
    if (zone->start) {
        place_late_libraries(layout);
        uintptr_t area = open_library_area();
        if (!is_in_zone(area))
            return false;
        zone->plugins = header->flags & ASC_FLAG_PLUGINS ? area : 0;
    }
    if (!zone->spares_children)
        return true;
    move_handler_gate((uintptr_t)&of_loader.items[of_loader.count] + STUB_GATE);
    zone->table = &layout->table;
    zone->inherited_cost = inherited_filter_cost();
    return has_all_sites_in_zone(&layout->policy);
}
