/* Places each mapping of a process, and then decides whether its libraries match the seal. */
#include "admit.h"

#include "core/abi_x86_64.h"
#include "core/interception.h"
#include "cstring.h"
#include "fallback.h"

/* What admission has learned so far. */
struct progress {
    struct asc_layout *layout;
    const struct asc_process *process;
    const struct asc_host *host;
    bool *is_mapped;             /* This is indexed by object. */
    struct asc_mapping *unknown; /* The table doesn't know these mapped libraries. */
    size_t unknown_count;
    const char
        *replaced; /* This is the first sealed library that seems to have changed, or NULL. */
};

static bool may_be_stale(const struct asc_layout *layout) {
    return layout->table.header->flags & ASC_FLAG_NUMBERS_WHEN_STALE;
}

/*
 * The vDSO's descriptors have no addresses, so each is granted at every system call instruction in
 * the vDSO.
 */
static void place_vdso(struct asc_layout *layout, const char *code,
                       const struct asc_mapping *mapping) {
    const size_t length = ASC_SYSCALL_INSTRUCTION_SIZE;
    asc_place(layout, ASC_NO_OBJECT, mapping->start, mapping);
    for (uint32_t object = 0; code && object < layout->table.header->object_count; object++) {
        if (layout->table.objects[object].kind != ASC_OBJECT_VDSO)
            continue;
        for (size_t at = 0; at + length <= mapping->end - mapping->start; at++)
            if (code[at] == ASC_SYSCALL_INSTRUCTION[0] &&
                asc_equal(code + at, ASC_SYSCALL_INSTRUCTION, length))
                asc_grant_object(layout, object, mapping->start + at + length, mapping);
    }
}

static bool place_library(struct progress *progress, const struct asc_mapping *mapping) {
    const struct asc_host *host = progress->host;
    uint32_t object = ASC_NO_OBJECT;
    uint64_t bias = mapping->start - mapping->offset;
    enum asc_library_file file = host->identify_library(host->context, mapping, &object, &bias);
    if (file == ASC_FILE_NOT_CODE || file == ASC_FILE_UNREADABLE)
        return file == ASC_FILE_NOT_CODE;
    if (file == ASC_FILE_GONE)
        progress->replaced = mapping->path;
    if (object == ASC_NO_OBJECT)
        progress->unknown[progress->unknown_count++] = *mapping;
    else
        progress->is_mapped[object] = true;
    asc_place(progress->layout, object, bias, mapping);
    return true;
}

static bool place_mapping(struct progress *progress, const struct asc_mapping *mapping) {
    const struct asc_placement *before = asc_placement_at(progress->layout, mapping->start);
    uint64_t bias;
    if (asc_same_string(mapping->path, progress->process->runtime->path)) {
        if (progress->host->locate_program(progress->host->context, mapping, &bias))
            asc_place(progress->layout, 0, bias, mapping);
    } else if (asc_same_string(mapping->path, "[vdso]")) {
        place_vdso(progress->layout, progress->process->vdso, mapping);
    } else if (mapping->kind == ASC_MAPPED_FILE) {
        return place_library(progress, mapping);
    } else if (mapping->kind == ASC_MAPPED_MEMFD && before) {
        /* The runtime has replaced these pages of a library, to write a detour there. */
        asc_place(progress->layout, before->object, before->bias, mapping);
    }
    return true;
}

/* Most of an encrypted program's code has been mapped anew, and no longer names its file. */
static void place_by_segments(struct asc_layout *layout, const struct asc_process *process) {
    struct asc_mapping mapping = *process->runtime;
    uint64_t bias = mapping.start - process->runtime_address;
    for (size_t i = 0; i < process->code_count; i++) {
        const struct asc_segment *segment = &process->code[i];
        mapping.start = bias + segment->address / ASC_PAGE_SIZE * ASC_PAGE_SIZE;
        mapping.end = bias + segment->address + segment->size;
        asc_place(layout, 0, bias, &mapping);
    }
}

static bool has_descriptors(const struct asc_table *table, uint32_t object) {
    for (uint32_t i = 0; i < table->header->descriptor_count; i++)
        if (table->descriptors[i].object == object)
            return true;
    return false;
}

/* Looks for a sealed library that is absent or has changed. Returns false if the host refuses. */
static bool check_unmapped_libraries(struct progress *progress) {
    const struct asc_host *host = progress->host;
    const struct asc_table *table = &progress->layout->table;
    for (uint32_t i = 0; i < table->header->object_count; i++) {
        uint32_t kind = table->objects[i].kind;
        if (kind < ASC_OBJECT_STARTUP || progress->is_mapped[i])
            continue;
        /* The host is asked in any case, since it remembers the files that have not changed. */
        bool has_changed = kind == ASC_OBJECT_LATE && host->has_changed(host->context, i) &&
                           !(table->header->flags & ASC_FLAG_CHECKS_UPGRADES);
        if (has_changed && may_be_stale(progress->layout) && host->trusts_change &&
            !host->trusts_change(host->context, i))
            return false;
        /* With the expected library absent, an unknown one may be its new version. */
        if (!progress->replaced &&
            (has_changed || (kind == ASC_OBJECT_STARTUP && progress->unknown_count)))
            progress->replaced = table->strings + table->objects[i].path;
        /*
         * A late library's address is unknown until it is loaded, so the filter can't hold its
         * sites.
         */
        if (kind != ASC_OBJECT_STARTUP && has_descriptors(table, i))
            progress->layout->expects_libraries = true;
    }
    return true;
}

static struct asc_admission check_libraries(struct progress *progress) {
    const struct asc_host *host = progress->host;
    if (!check_unmapped_libraries(progress))
        return (struct asc_admission){.outcome = ASC_HOST_HAS_REFUSED};
    const char *replaced = progress->replaced;
    /* With load checks the runtime judges such a library, which gets no grants either way. */
    bool is_checked = progress->layout->table.header->flags & ASC_FLAG_LOAD_CHECKS;
    if (!replaced && progress->unknown_count && !is_checked)
        return (struct asc_admission){.outcome = ASC_LIBRARY_IS_UNKNOWN,
                                      .library = progress->unknown[0].path};
    if (!replaced)
        return (struct asc_admission){.outcome = ASC_PLACED};
    if (!may_be_stale(progress->layout))
        return (struct asc_admission){.outcome = ASC_LIBRARY_HAS_CHANGED, .library = replaced};

    if (progress->unknown_count && host->explain_upgrade)
        replaced = host->explain_upgrade(host->context, progress->unknown, progress->unknown_count);
    if (!replaced)
        return (struct asc_admission){.outcome = ASC_HOST_HAS_REFUSED};
    asc_fallback_begin(progress->layout, replaced);
    return (struct asc_admission){.outcome = ASC_PLACED};
}

static struct asc_admission place_and_check(struct progress *progress) {
    const struct asc_header *header = progress->layout->table.header;
    const struct asc_process *process = progress->process;
    for (uint32_t i = 0; i < header->object_count; i++)
        progress->is_mapped[i] = false;
    for (size_t i = 0; i < process->mapping_count; i++)
        if (!place_mapping(progress, &process->mappings[i]))
            return (struct asc_admission){.outcome = ASC_HOST_HAS_REFUSED};
    if (header->key_box)
        place_by_segments(progress->layout, process);
    /* An unsealed table names no libraries. */
    return asc_is_unsealed(header) ? (struct asc_admission){.outcome = ASC_PLACED}
                                   : check_libraries(progress);
}

struct asc_admission asc_admit(struct asc_layout *layout, const struct asc_table *table,
                               const struct asc_process *process, const struct asc_host *host) {
    const struct asc_header *header = table->header;
    layout->table = *table;
    layout->policy.header = header;
    layout->expects_libraries = header->flags & ASC_FLAG_PLUGINS;
    if (asc_is_unsealed(header)) {
        if (!may_be_stale(layout))
            return (struct asc_admission){.outcome = ASC_NOT_SEALED};
        asc_fallback_begin(layout, process->runtime->path);
    }

    struct progress progress = {
        .layout = layout,
        .process = process,
        .host = host,
        .is_mapped = layout->heap->resize(NULL, header->object_count, sizeof *progress.is_mapped),
        .unknown = layout->heap->resize(NULL, process->mapping_count, sizeof *progress.unknown),
    };
    struct asc_admission admission = place_and_check(&progress);
    layout->heap->release(progress.is_mapped);
    layout->heap->release(progress.unknown);
    if (admission.outcome != ASC_PLACED)
        return admission;

    asc_fallback_complete(layout);
    layout->needs_tracer =
        layout->expects_libraries || header->flags & (ASC_FLAG_TRACER | ASC_FLAG_AUDIT);
    /*
     * An unsealed file from asc 0.1.0 doesn't record whether it loads libraries with sites, so it
     * gets a tracer where it can have one.
     */
    if (asc_is_unsealed(header) && !(header->flags & ASC_FLAG_NO_LATE_SITES))
        layout->expects_libraries = true;
    return admission;
}
