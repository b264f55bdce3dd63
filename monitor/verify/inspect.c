#include "inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>

#include "core/watch.h"
#include "fallback.h"
#include "upgrade.h"

/* The kernel maps the same vDSO into each process, so our own copy shows where its sites are. */
static void grant_vdso(struct image *image, uint32_t object, const struct mapping *mapping) {
    const char *own = (const char *)getauxval(AT_SYSINFO_EHDR);
    if (!own)
        return;
    const char *end = own + (mapping->end - mapping->start);
    for (const char *at = own; (at = memmem(at, (size_t)(end - at), ASC_SYSCALL_INSTRUCTION,
                                            ASC_SYSCALL_INSTRUCTION_SIZE));) {
        at += ASC_SYSCALL_INSTRUCTION_SIZE;
        image_grant_object(image, object, mapping->start + (uint64_t)(at - own), mapping);
    }
}

static bool has_descriptors(const struct asc_table *table, uint32_t object) {
    for (uint32_t i = 0; i < table->header->descriptor_count; i++)
        if (table->descriptors[i].object == object)
            return true;
    return false;
}

/* A process on its way in. */
struct applicant {
    int process, root;
    const char *store; /* ascd's, which opens nothing by a name that the process has a say in */
    uint32_t user;
    seal_check *check;
    const struct mapping *runtime;
    const struct elf_file *program;
    bool *mapped;            /* by object */
    struct mappings unknown; /* the mapped libraries that the table doesn't know */
    const char *replaced;    /* the first sealed library that seems to have changed, or NULL */
};

static bool open_mapped(const struct applicant *applicant, const struct mapping *mapping,
                        struct elf_file *elf) {
    return applicant->store ? mapping_open_linked(mapping, applicant->process, elf)
                            : mapping_open(mapping, applicant->root, elf);
}

/* Most of an encrypted program's code has been mapped anew, and no longer names its file. */
static void place_by_segments(struct image *image, const struct applicant *applicant) {
    const struct elf_file *program = applicant->program;
    struct mapping mapping = *applicant->runtime;
    uint64_t bias = mapping.start - elf_last_load(program)->p_vaddr;
    for (const Elf64_Phdr *load = program->segments; load < elf_last_load(program); load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_X) {
            mapping.start = bias + load->p_vaddr / ASC_PAGE_SIZE * ASC_PAGE_SIZE;
            mapping.end = bias + load->p_vaddr + load->p_memsz;
            image_place(image, 0, bias, &mapping);
        }
}

static bool place_library(struct image *image, struct applicant *applicant,
                          const struct mapping *mapping, struct failure *failure) {
    SCOPED(elf_close) struct elf_file library;
    uint32_t object = NO_OBJECT;
    uint64_t bias = mapping->start - mapping->offset;
    if (open_mapped(applicant, mapping, &library)) {
        object = sealed_identify(&image->sealed, &library, mapping->path);
        if (!elf_find_bias(&library, mapping->offset, mapping->start, &bias) && object != NO_OBJECT)
            return true;
    } else if (mapping->deleted || (errno == ENOENT && !applicant->store)) {
        applicant->replaced = mapping->path;
    } else {
        image->is_unreadable = true;
        return fail(failure, "can't read %s to check it: %m; make it readable", mapping->path);
    }
    if (object == NO_OBJECT)
        applicant->unknown.items[applicant->unknown.count++] = *mapping;
    else
        applicant->mapped[object] = true;
    image_place(image, object, bias, mapping);
    return true;
}

static bool place_at_start(struct image *image, struct applicant *applicant,
                           const struct mapping *mapping, struct failure *failure) {
    const struct asc_table *table = &image->sealed.table;
    uint64_t bias;
    if (strcmp(mapping->path, applicant->runtime->path) == 0) {
        if (elf_find_bias(applicant->program, mapping->offset, mapping->start, &bias))
            image_place(image, 0, bias, mapping);
    } else if (strcmp(mapping->path, "[vdso]") == 0) {
        image_place(image, NO_OBJECT, mapping->start, mapping);
        for (uint32_t i = 0; i < table->header->object_count; i++)
            if (table->objects[i].kind == ASC_OBJECT_VDSO)
                grant_vdso(image, i, mapping);
    } else if (mapping->kind == MAPPED_FILE) {
        return place_library(image, applicant, mapping, failure);
    }
    return true;
}

static bool may_be_stale(const struct image *image) {
    return image->sealed.table.header->flags & ASC_FLAG_NUMBERS_WHEN_STALE;
}

/* ascd admits no stale program, and leaves the question of trust to the verifier that does. */
static bool checks_trust(const struct image *image, const struct applicant *applicant) {
    return may_be_stale(image) && !applicant->store;
}

static struct upgrade_scope scope_of(const struct image *image, int process, int root) {
    return (struct upgrade_scope){&image->sealed, process, root, image->program};
}

/* Finds a sealed library that is absent or has changed. */
static bool check_sealed_libraries(struct image *image, struct applicant *applicant,
                                   struct failure *failure) {
    const struct sealed *sealed = &image->sealed;
    struct upgrade_scope scope = scope_of(image, applicant->process, applicant->root);
    for (uint32_t i = 0; i < sealed->table.header->object_count; i++) {
        uint32_t kind = sealed->table.objects[i].kind;
        if (kind < ASC_OBJECT_STARTUP || applicant->mapped[i])
            continue;
        bool has_changed =
            kind == ASC_OBJECT_LATE && !sealed_check_library(sealed, i, applicant->root, failure);
        if (has_changed && checks_trust(image, applicant) &&
            !upgrade_check_unloaded(&scope, i, failure))
            return false;
        /* With the expected library absent, an unknown one may be its new version. */
        if (has_changed || (kind == ASC_OBJECT_STARTUP && applicant->unknown.count))
            applicant->replaced = applicant->replaced ?: sealed_path(sealed, i);
        /* Its address is unknown until it is loaded, so the filter can't hold its sites. */
        if (kind != ASC_OBJECT_STARTUP && has_descriptors(&sealed->table, i))
            image->expects_libraries = true;
    }
    return true;
}

static bool check_libraries(struct image *image, struct applicant *applicant,
                            struct failure *failure) {
    /* An unsealed table names no libraries. */
    if (sealed_is_pending(&image->sealed))
        return true;
    if (!check_sealed_libraries(image, applicant, failure))
        return false;
    const struct mappings *unknown = &applicant->unknown;
    const char *replaced = applicant->replaced;
    if (!replaced)
        return !unknown->count ||
               fail(failure,
                    "%s is loaded but is not part of the policy; take it out of LD_PRELOAD, or "
                    "list it under `libraries` in the meta-policy and install again",
                    unknown->items[0].path);
    if (!may_be_stale(image))
        return fail_as_stale(failure, replaced);
    struct upgrade_scope scope = scope_of(image, applicant->process, applicant->root);
    if (unknown->count && checks_trust(image, applicant) &&
        !(replaced = upgrade_explain(&scope, unknown, failure)))
        return false;
    fallback_begin(image, replaced);
    return true;
}

static bool inspect(struct image *image, struct applicant applicant, uint64_t preamble,
                    struct failure *failure) {
    int process = applicant.process, root = applicant.root;
    SCOPED_FD maps = mappings_open(process);
    SCOPED(mappings_free) struct mappings mappings;
    bool readable = mappings_read(&mappings, maps);
    const struct mapping *runtime = applicant.runtime = mapping_at(&mappings, preamble);
    /* Started as `ld.so program`, the process's executable is the loader. */
    SCOPED(elf_close) struct elf_file program = {.fd = -1};
    bool is_found = readable && root >= 0 && runtime;
    image->is_unreadable = is_found && !open_mapped(&applicant, runtime, &program) &&
                           !elf_open(&program, process, "exe");
    if (!is_found || image->is_unreadable)
        return fail(failure,
                    "can't inspect the program through /proc: %m; it must be readable, and "
                    "neither setuid nor started with differing real and effective ids");
    if (!sealed_load(&image->sealed, &program,
                     &(struct seal_source){root, applicant.store, applicant.user, applicant.check},
                     failure))
        return false;

    const struct asc_header *header = image->policy.header = image->sealed.table.header;
    image->expects_libraries = header->flags & ASC_FLAG_PLUGINS;
    image->program = copy_string(runtime->path);
    image->standard_error = process_standard_error(process);
    if (sealed_is_pending(&image->sealed)) {
        if (!may_be_stale(image))
            return fail_as_pending(failure);
        fallback_begin(image, image->program);
    }

    SCOPED_MEMORY bool *mapped = allocate(header->object_count * sizeof *mapped);
    SCOPED_MEMORY struct mapping *unknown = resize(NULL, mappings.count, sizeof *unknown);
    applicant.program = &program;
    applicant.mapped = mapped;
    applicant.unknown.items = unknown;
    for (size_t i = 0; i < mappings.count; i++)
        if (!place_at_start(image, &applicant, &mappings.items[i], failure))
            return false;
    if (header->key_box)
        place_by_segments(image, &applicant);
    if (!check_libraries(image, &applicant, failure))
        return false;
    fallback_complete(image);

    image->needs_tracer = image->expects_libraries || asc_has_deep_rules(header) ||
                          header->flags & (ASC_FLAG_TRACER | ASC_FLAG_AUDIT);
    /* An unsealed file from 0.1.0 doesn't tell, so it gets a tracer where it can have one. */
    if (sealed_is_pending(&image->sealed) && !(header->flags & ASC_FLAG_NO_LATE_SITES))
        image->expects_libraries = true;
    if (image->expects_libraries)
        image->maps = mappings_open(process);
    /* One tracer may hold thousands of images. */
    store_close(&image->sealed.store);
    return image->admitted = true;
}

bool inspect_at_start(struct image *image, int process, uint64_t preamble, uint32_t user,
                      seal_check *check, struct failure *failure) {
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return inspect(image, (struct applicant){process, root, .user = user, .check = check}, preamble,
                   failure);
}

bool inspect_for_daemon(struct image *image, int process, uint64_t preamble, const char *store,
                        seal_check *check, struct failure *failure) {
    SCOPED_FD root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return inspect(
        image, (struct applicant){process, root, .store = store, .user = geteuid(), .check = check},
        preamble, failure);
}

static bool is_placed(const struct placement *known, const struct mapping *mapping) {
    return known && known->mapping.inode == mapping->inode &&
           known->mapping.start - known->mapping.offset == mapping->start - mapping->offset &&
           strcmp(known->mapping.path, mapping->path) == 0;
}

static bool place_late(struct image *image, int process, const struct mapping *mapping) {
    const struct sealed *sealed = &image->sealed;
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(elf_close) struct elf_file library;
    uint32_t object;
    uint64_t bias = mapping->start - mapping->offset;
    if (mapping_open(mapping, root, &library)) {
        object = sealed_identify(sealed, &library, mapping->path);
        elf_find_bias(&library, mapping->offset, mapping->start, &bias);
    } else if (mapping->deleted) {
        /* Upgraded under a running process. Its old file can't be read, so its name must do. */
        object = sealed_library_named(sealed, mapping->path);
        bias += object == NO_OBJECT ? 0 : sealed->table.objects[object].code_shift;
    } else {
        return false;
    }
    image_place(image, object, bias, mapping);
    return true;
}

/* A library that a stale program loads gets the policy's calls if it is sealed or an upgrade. */
static bool admit_stale_site(struct image *image, int process, const struct mappings *mappings,
                             uint64_t site) {
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct upgrade_scope scope = scope_of(image, process, root);
    const struct mapping *mapping = mapping_at(mappings, site - 1);
    /* A deleted file is known by its name alone. */
    bool is_sealed = image_placement_at(image, site)->object != NO_OBJECT && !mapping->deleted;
    if (!is_sealed && !upgrade_covers(&scope, mappings, mapping))
        return false;
    fallback_add_site(image, site);
    return true;
}

enum asc_verdict inspect_site(struct image *image, int process, uint64_t site) {
    SCOPED_FD maps = mappings_open(process);
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read(&mappings, maps >= 0 ? maps : image->maps);
    const struct mapping *mapping = mapping_at(&mappings, site - 1);
    const struct placement *known = image_placement_at(image, site);
    if (!mapping && !known && maps < 0 && image->expects_libraries)
        return ASC_VIOLATES_HIDDEN;

    const struct sealed *sealed = &image->sealed;
    if (known && known->object == 0 && sealed->table.header->key_box)
        return ASC_ALLOWED;
    bool plugins = sealed->table.header->flags & ASC_FLAG_PLUGINS;
    if (!mapping || mapping->writable || mapping->kind < (plugins ? MAPPED_MEMFD : MAPPED_FILE) ||
        !(is_placed(known, mapping) || place_late(image, process, mapping)))
        return ASC_ALLOWED;
    if ((image->policy.numbers && admit_stale_site(image, process, &mappings, site)) ||
        image_placement_at(image, site)->object != NO_OBJECT)
        return ASC_ALLOWED;

    uint32_t named = sealed_library_named(sealed, mapping->path);
    if (!plugins || (named != NO_OBJECT && sealed->table.objects[named].kind == ASC_OBJECT_STARTUP))
        return named == NO_OBJECT ? ASC_VIOLATES_LIBRARY : ASC_VIOLATES_STALE;
    if (asc_check(&image->policy,
                  &(struct asc_call){site, .architecture = ASC_NATIVE_ARCHITECTURE}) ==
        ASC_VIOLATES_SITE)
        image_grant(image, &(struct asc_grant){.site = site, .number = ASC_ANY_NUMBER}, 1);
    return ASC_ALLOWED;
}

bool can_serve(uint32_t version, struct failure *failure) {
    if (version != ASC_FORMAT_VERSION)
        return fail(failure, "the store's verifier doesn't know this program's format; upgrade "
                             "asc, or " REINSTALL);
    if (getppid() == 1)
        return fail(failure, "the program's first child becomes PID 1 of a new namespace, and that "
                             "would be the verifier; start the program inside it (unshare --fork)");
    return true;
}

bool has_own_proc(const struct asc_request *request) {
    return process_status_field(ASC_PROCESS_FD, "Tgid") == request->pid;
}
