/* Acts as the admission library's host, for the process that it runs in. */
#include "verify.h"

#include "digests.h"
#include "heap.h"
#include "own_maps.h"
#include "own_program.h"

#define STALE "the policy is stale; run `asc refresh` on the program"

static struct {
    bool is_known;
    struct own_layout *own;
} remembered;

static bool locate_program(void *own, const struct asc_mapping *mapping, uint64_t *bias) {
    (void)own;
    return find_own_bias(mapping->offset, mapping->start, bias);
}

static enum asc_library_file identify_mapped(void *host, const struct asc_mapping *mapping,
                                             uint32_t *object, uint64_t *bias) {
    const struct own_layout *own = host;
    struct elf_file library;
    long result = mapping->deleted ? -ENOENT : open_elf(&library, mapping->path);
    if (result < 0)
        return result == -ENOENT ? ASC_FILE_GONE : ASC_FILE_UNREADABLE;
    *object = identify(&own->layout.table, &library, mapping->path);
    if (*object != ASC_NO_OBJECT)
        own->versions[*object] = library.version;
    SYSCALL(close, library.fd);
    bool is_code = asc_find_bias(headers_of(&library), mapping->offset, mapping->start, bias);
    return is_code || *object == ASC_NO_OBJECT ? ASC_FILE_READ : ASC_FILE_NOT_CODE;
}

static bool has_changed(void *host, uint32_t index) {
    const struct own_layout *own = host;
    const struct asc_table *table = &own->layout.table;
    const struct asc_object *object = &table->objects[index];
    const char *path = table->strings + object->path;
    struct stat status;
    /* What can't be opened can't be loaded, and a program does without a late library. */
    if (SYSCALL(stat, path, &status) < 0)
        return false;
    const struct asc_file_version version = version_of(&status);
    if (is_known_to_match(&version, object->digest)) {
        own->versions[index] = version;
        return false;
    }
    struct elf_file library;
    long result = open_elf(&library, path);
    if (result < 0)
        return result != -EACCES;
    bool matches = file_matches(&library, object->digest);
    SYSCALL(close, library.fd);
    if (matches)
        own->versions[index] = library.version;
    return !matches;
}

static bool place_table(struct own_layout *own, const struct asc_table *table,
                        const struct process_start *start) {
    struct asc_process process;
    if (!find_own_code(&process, start))
        return step_aside("the program can't read /proc/self/maps; mount /proc");
    own->program = process.runtime->path;
    const struct asc_host host = {
        .context = own,
        .locate_program = locate_program,
        .identify_library = identify_mapped,
        .has_changed = has_changed,
    };
    const struct asc_admission admission = asc_admit(&own->layout, table, &process, &host);
    if (admission.outcome == ASC_HOST_HAS_REFUSED)
        return step_aside("a library can't be read to check it; make it readable");
    if (admission.outcome == ASC_LIBRARY_IS_UNKNOWN)
        return step_aside("a library" ASC_NOT_PART_OF_POLICY);
    return (admission.outcome == ASC_PLACED && !own->layout.fallback_cause) || step_aside(STALE);
}

static struct own_layout *lay_out(const struct asc_table *table,
                                  const struct process_start *start) {
    struct own_layout *own = heap_resize(NULL, 1, sizeof *own);
    size_t size = table->header->object_count * sizeof *own->versions;
    *own = (struct own_layout){.layout.heap = own_heap(),
                               .versions = __builtin_memset(heap_resize(NULL, 1, size), 0, size)};
    return place_table(own, table, start) ? own : NULL;
}

struct own_layout *lay_out_self(const struct process_start *start) {
    if (remembered.is_known || !is_store_trusted())
        return remembered.own;
    open_cache();
    const struct asc_table *table = sealed_table();
    remembered.own = table ? lay_out(table, start) : NULL;
    remembered.is_known = true;
    close_cache();
    return remembered.own;
}

void forget_layout(void) {
    remembered.is_known = false;
    remembered.own = NULL;
    unmap_heap();
}
