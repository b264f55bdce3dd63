#include "image.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "abi_x86_64.h"

#define NO_OBJECT UINT32_MAX

struct image *image_new(void) {
    struct image *image = allocate(sizeof *image);
    *image = (struct image){.references = 1, .sealed = SEALED_INIT};
    return image;
}

struct image *image_share(struct image *image) {
    image->references++;
    return image;
}

void image_release(struct image *image) {
    if (!image || --image->references > 0)
        return;
    for (size_t i = 0; i < image->placement_count; i++)
        free(image->placements[i].path);
    free(image->placements);
    free(image->policy.grants);
    free(image->program);
    free(image->audited);
    sealed_free(&image->sealed);
    free(image);
}

void image_swap(struct image *a, struct image *b) {
    struct image old_a = *a, old_b = *b;
    *a = old_b;
    *b = old_a;
    a->references = old_a.references;
    b->references = old_b.references;
}

/* Merges sorted grants into the policy's, from the back. */
void image_grant(struct image *image, const struct asc_grant *grants, size_t count) {
    struct asc_policy *policy = &image->policy;
    size_t old = policy->grant_count;
    policy->grant_count += count;
    policy->grants = resize(policy->grants, policy->grant_count, sizeof *grants);
    while (count > 0) {
        struct asc_grant *slot = &policy->grants[old + count - 1];
        *slot = old > 0 && policy->grants[old - 1].site > grants[count - 1].site
                    ? policy->grants[--old]
                    : grants[--count];
    }
}

const struct placement *image_placement_at(const struct image *image, uint64_t site) {
    /* Newest first, since a library may have taken the place of one that was unloaded. */
    for (size_t i = image->placement_count; i-- > 0;)
        if (site > image->placements[i].start && site <= image->placements[i].end)
            return &image->placements[i];
    return NULL;
}

/* Grants those of an object's descriptors that land in `mapping`, and says if there were any. */
static bool grant_object(struct image *image, uint32_t object, uint64_t bias,
                         const struct mapping *mapping) {
    const struct asc_table *table = &image->sealed.table;
    SCOPED_MEMORY struct asc_grant *grants =
        resize(NULL, table->header->descriptor_count, sizeof *grants);
    size_t count = 0;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++) {
        const struct asc_descriptor *descriptor = &table->descriptors[i];
        uint64_t site = bias + descriptor->site;
        if (descriptor->object == object && site > mapping->start && site <= mapping->end)
            grants[count++] = (struct asc_grant){site, table->rules + descriptor->first_rule,
                                                 descriptor->rule_count, descriptor->number, false};
    }
    image_grant(image, grants, count);
    return count > 0;
}

static void place(struct image *image, uint32_t object, uint64_t bias,
                  const struct mapping *mapping) {
    const struct placement *known = image_placement_at(image, mapping->end);
    if (known && known->start == mapping->start && known->end == mapping->end &&
        known->bias == bias && strcmp(known->path, mapping->path) == 0)
        return;
    bool has_sites = grant_object(image, object, bias, mapping);
    image->placements = resize(image->placements, image->placement_count + 1, sizeof *known);
    image->placements[image->placement_count++] = (struct placement){
        mapping->start, mapping->end, bias, copy_string(mapping->path), has_sites};
}

/* The kernel maps the same vDSO into every process, so this one's copy shows where its sites are.
 */
static void place_vdso(struct image *image, uint32_t object, const struct mapping *mapping) {
    const char *own = (const char *)getauxval(AT_SYSINFO_EHDR);
    if (!own)
        return;
    const char *end = own + (mapping->end - mapping->start);
    for (const char *at = own; (at = memmem(at, (size_t)(end - at), ASC_SYSCALL_INSTRUCTION,
                                            ASC_SYSCALL_INSTRUCTION_SIZE));) {
        at += ASC_SYSCALL_INSTRUCTION_SIZE;
        grant_object(image, object, mapping->start + (uint64_t)(at - own), mapping);
    }
    place(image, NO_OBJECT, mapping->start, mapping);
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static uint32_t library_named(const struct sealed *sealed, const char *path) {
    uint32_t found = NO_OBJECT;
    for (uint32_t i = 0; i < sealed->table.header->object_count; i++) {
        if (sealed->table.objects[i].kind < ASC_OBJECT_STARTUP)
            continue;
        if (strcmp(sealed_path(sealed, i), path) == 0)
            return i;
        if (strcmp(base_name(sealed_path(sealed, i)), base_name(path)) == 0)
            found = i;
    }
    return found;
}

/* A library is known by its content. Its name is only the first guess. */
static uint32_t identify(const struct sealed *sealed, const struct elf_file *elf,
                         const char *path) {
    const struct asc_object *objects = sealed->table.objects;
    uint32_t guess = library_named(sealed, path);
    if (guess != NO_OBJECT && store_remembers(&sealed->store, elf, objects[guess].digest))
        return guess;
    uint8_t digest[ASC_DIGEST_SIZE];
    if (store_hash(&sealed->store, elf, digest))
        for (uint32_t i = 0; i < sealed->table.header->object_count; i++)
            if (objects[i].kind >= ASC_OBJECT_STARTUP &&
                asc_equal(digest, objects[i].digest, sizeof digest))
                return i;
    return NO_OBJECT;
}

static bool has_descriptors(const struct asc_table *table, uint32_t object) {
    for (uint32_t i = 0; i < table->header->descriptor_count; i++)
        if (table->descriptors[i].object == object)
            return true;
    return false;
}

/* A process on its way in. */
struct applicant {
    int root;
    const struct mapping *runtime;
    const struct elf_file *program;
    bool *mapped;         /* by object */
    const char *stranger; /* a mapped library that the table doesn't know */
};

static bool place_at_start(struct image *image, struct applicant *applicant,
                           const struct mapping *mapping, struct failure *failure) {
    const struct asc_table *table = &image->sealed.table;
    uint64_t bias;
    if (strcmp(mapping->path, applicant->runtime->path) == 0) {
        if (elf_find_bias(applicant->program, mapping->offset, mapping->start, &bias))
            place(image, 0, bias, mapping);
    } else if (strcmp(mapping->path, "[vdso]") == 0) {
        for (uint32_t i = 0; i < table->header->object_count; i++)
            if (table->objects[i].kind == ASC_OBJECT_VDSO)
                place_vdso(image, i, mapping);
    } else if (mapping_is_file(mapping)) {
        SCOPED(elf_close) struct elf_file library;
        if (!mapping_open(mapping, applicant->root, &library))
            return mapping->deleted
                       ? fail_as_stale(failure, mapping->path)
                       : fail(failure, "can't read %s to check it: %m; make it readable",
                              mapping->path);
        uint32_t object = identify(&image->sealed, &library, mapping->path);
        if (object == NO_OBJECT) {
            applicant->stranger = mapping->path;
        } else if (elf_find_bias(&library, mapping->offset, mapping->start, &bias)) {
            applicant->mapped[object] = true;
            place(image, object, bias, mapping);
        }
    }
    return true;
}

static bool check_libraries(struct image *image, const struct applicant *applicant,
                            struct failure *failure) {
    const struct sealed *sealed = &image->sealed;
    for (uint32_t i = 0; i < sealed->table.header->object_count; i++) {
        uint32_t kind = sealed->table.objects[i].kind;
        if (kind < ASC_OBJECT_STARTUP || applicant->mapped[i])
            continue;
        /* With the expected library absent, a stranger is most likely its new version. */
        if (kind == ASC_OBJECT_STARTUP && applicant->stranger)
            return fail_as_stale(failure, sealed_path(sealed, i));
        if (kind == ASC_OBJECT_LATE && !sealed_check_library(sealed, i, applicant->root, failure))
            return false;
        /* Its address is unknown until it is loaded, so the filter can't hold its sites. */
        if (kind != ASC_OBJECT_STARTUP && has_descriptors(&sealed->table, i))
            image->needs_tracer = true;
    }
    return !applicant->stranger ||
           fail(failure,
                "%s is loaded but is not part of the policy; take it out of LD_PRELOAD, or list it "
                "under `libraries` in the meta-policy and install again",
                applicant->stranger);
}

bool image_admit(struct image *image, int process, uint64_t preamble, uint32_t user,
                 struct failure *failure) {
    SCOPED(mappings_free) struct mappings mappings;
    bool readable = mappings_read(&mappings, process);
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct mapping *runtime = mapping_at(&mappings, preamble);
    /* Started as `ld.so program`, the process's executable is the loader. */
    SCOPED(elf_close) struct elf_file program = {.fd = -1};
    if (!readable || root < 0 || !runtime ||
        !((mapping_is_file(runtime) && mapping_open(runtime, root, &program)) ||
          elf_open(&program, process, "exe")))
        return fail(failure,
                    "can't inspect the program through /proc: %m; it must be readable, and "
                    "neither setuid nor started with differing real and effective ids");
    if (!sealed_load(&image->sealed, &program, root, user, failure))
        return false;

    const struct asc_header *header = image->policy.header = image->sealed.table.header;
    image->needs_tracer = header->flags & (ASC_FLAG_TRACER | ASC_FLAG_AUDIT | ASC_FLAG_PLUGINS);
    image->program = copy_string(runtime->path);
    image->standard_error = process_standard_error(process);

    SCOPED_MEMORY bool *mapped = allocate(header->object_count * sizeof *mapped);
    struct applicant applicant = {root, runtime, &program, mapped, NULL};
    for (size_t i = 0; i < mappings.count; i++)
        if (!place_at_start(image, &applicant, &mappings.items[i], failure))
            return false;
    return image->admitted = check_libraries(image, &applicant, failure);
}

enum asc_verdict image_place_late(struct image *image, int process, uint64_t site) {
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read(&mappings, process);
    const struct mapping *mapping = mapping_at(&mappings, site - 1);
    if (!mapping || !mapping_is_file(mapping) || mapping->writable ||
        strcmp(mapping->path, image->program) == 0)
        return ASC_VIOLATES_SITE;

    const struct sealed *sealed = &image->sealed;
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(elf_close) struct elf_file library;
    uint32_t named = library_named(sealed, mapping->path), object = NO_OBJECT;
    uint64_t bias = mapping->start - mapping->offset;
    if (mapping_open(mapping, root, &library)) {
        object = identify(sealed, &library, mapping->path);
        elf_find_bias(&library, mapping->offset, mapping->start, &bias);
    } else if (!mapping->deleted) {
        return ASC_VIOLATES_SITE;
    } else if (named != NO_OBJECT) {
        /* Upgraded under a running process. Its old file can't be read, so its name must do. */
        object = named;
        bias += sealed->table.objects[named].code_shift;
    }

    bool plugins = sealed->table.header->flags & ASC_FLAG_PLUGINS;
    place(image, object, bias, mapping);
    if (object != NO_OBJECT)
        return ASC_ALLOWED;
    if (plugins &&
        (named == NO_OBJECT || sealed->table.objects[named].kind != ASC_OBJECT_STARTUP)) {
        image_grant(image, &(struct asc_grant){.site = site, .number = ASC_ANY_NUMBER}, 1);
        return ASC_ALLOWED;
    }
    return named == NO_OBJECT ? ASC_VIOLATES_LIBRARY : ASC_VIOLATES_STALE;
}
