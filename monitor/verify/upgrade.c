/* Finds out which of a process's mapped libraries are trusted successors of its sealed ones. */
#include "upgrade.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/elf_names.h"
#include "trust.h"

#define REMEDY "take it out of LD_PRELOAD and LD_LIBRARY_PATH, or check it and run `asc refresh`"

struct library {
    const struct asc_mapping *mapping;
    int root; /* The library's path counts from this directory. */
    enum trust trust;
    struct resolved_path file;
    struct elf_names names; /* These are read only if the library is trusted. */
    /* The library is part of an upgrade. */
    bool is_covered;
};

struct library_set {
    const struct upgrade_scope *scope;
    int own_root;
    struct library *libraries;
    size_t count;
    /* This is the first sealed library whose name leads to one of the libraries. */
    const char *replaced;
};

static void library_set_free(struct library_set *set) {
    for (size_t i = 0; i < set->count; i++)
        elf_names_free(&set->libraries[i].names);
    free(set->libraries);
    close_descriptor(&set->own_root);
}

static enum trust resolve(const struct library_set *set, int root, const char *path,
                          struct resolved_path *resolved) {
    return trust_resolve(&set->scope->sealed->store, root, path, resolved);
}

/* The caller frees the result. */
static char *path_beside(const char *path, const char *name) {
    size_t length = (size_t)(basename(path) - path);
    char *result = allocate(length + strlen(name) + 1);
    strcpy(mempcpy(result, path, length), name);
    return result;
}

/*
 * A package manager may replace a file between its mapping and this look at it. The old file can't
 * be read any more, so its directory vouches for it, and its successor stands in for it.
 */
static enum trust find_file(const struct library_set *set, struct library *library) {
    const struct asc_mapping *mapping = library->mapping;
    struct resolved_path *file = &library->file;
    enum trust trust = resolve(set, library->root, mapping->path, file);
    if (trust == UNTRUSTED || (trust == TRUSTED && !mapping->deleted))
        return trust;

    SCOPED_MEMORY char *directory = path_beside(mapping->path, "");
    if ((trust = resolve(set, library->root, directory, file)) != TRUSTED)
        return trust;
    if (file->status.st_mode & (S_IWGRP | S_IWOTH))
        return UNTRUSTED;
    const struct sealed *sealed = set->scope->sealed;
    uint32_t object = sealed_library_named(sealed, mapping->path);
    bool was_sealed =
        object != ASC_NO_OBJECT && !strcmp(sealed_real_path(sealed, object), mapping->path);
    return resolve(set, library->root, was_sealed ? sealed_path(sealed, object) : mapping->path,
                   file);
}

static void examine(const struct library_set *set, struct library *library) {
    library->root = set->scope->root;
    library->trust = find_file(set, library);
    /* The kernel names a file from the reader's root where it can, and else from the process's. */
    if (library->trust == MISSING) {
        library->root = set->own_root;
        library->trust = find_file(set, library);
    }
    SCOPED(elf_close) struct elf_file elf = {.fd = -1};
    if (library->trust == TRUSTED && elf_open(&elf, library->root, library->file.path + 1))
        library->names = elf_names_read(&elf);
}

/* The paths agree even if the file has been replaced between the two looks. */
static bool is_same_file(const struct resolved_path *a, const struct resolved_path *b) {
    return (a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino) ||
           strcmp(a->path, b->path) == 0;
}

/* Would the loader take this trusted library for a DT_NEEDED entry? */
static bool answers_to(const struct library_set *set, const struct library *library,
                       const char *name) {
    struct resolved_path named;
    if (name[0] == '/')
        return resolve(set, set->scope->root, name, &named) == TRUSTED &&
               is_same_file(&named, &library->file);
    if (library->names.soname && strcmp(library->names.soname, name) == 0)
        return true;
    SCOPED_MEMORY char *path = path_beside(library->file.path, basename(name));
    return resolve(set, library->root, path, &named) == TRUSTED &&
           is_same_file(&named, &library->file);
}

static bool is_sealed_name(const struct sealed *sealed, const char *name) {
    for (uint32_t i = 0; i < sealed->table.header->object_count; i++)
        if (sealed->table.objects[i].kind >= ASC_OBJECT_STARTUP &&
            strcmp(basename(sealed_path(sealed, i)), name) == 0)
            return true;
    return false;
}

static void cover(struct library_set *set, struct library *library) {
    library->is_covered = true;
    for (size_t i = 0; i < library->names.needed_count; i++) {
        const char *name = library->names.needed[i];
        /* An old dependency must be reached by its own sealed name. */
        if (is_sealed_name(set->scope->sealed, name))
            continue;
        for (size_t j = 0; j < set->count; j++) {
            struct library *other = &set->libraries[j];
            if (other->trust == TRUSTED && !other->is_covered && answers_to(set, other, name))
                cover(set, other);
        }
    }
}

/* The loader's other variables, such as LD_BIND_NOW, have no say in which files it takes. */
static bool steers_search(const char *entry) {
    static const char *const variables[] = {
        "LD_LIBRARY_PATH=", "LD_PRELOAD=", "LD_AUDIT=", "LD_ORIGIN_PATH=", "LD_ASSUME_KERNEL="};
    for (size_t i = 0; i < ASC_COUNT(variables); i++)
        if (starts_with(entry, variables[i]))
            return entry[strlen(variables[i])] != '\0';
    /* glibc 2.36 splits GLIBC_TUNABLES in place, so a setting may look like an entry of its own. */
    return starts_with(entry, "LD_HWCAP_MASK=") || strstr(entry, "glibc.cpu.hwcap");
}

/* Could whoever started the process have told the loader where to look? In doubt, yes. */
static bool may_be_steered(const struct upgrade_scope *scope) {
    char executable[PATH_MAX];
    if (read_link(scope->process, "exe", executable) != 0)
        return true;
    asc_strip_deleted(executable);
    /* As `ld.so --library-path DIR program`, the executable is the loader. */
    if (strcmp(executable, scope->program) != 0)
        return true;

    FILE *environment = fdopen(openat(scope->process, "environ", O_RDONLY | O_CLOEXEC), "r");
    if (!environment)
        return true;
    SCOPED_MEMORY char *entry = NULL;
    bool is_steered = false;
    for (size_t capacity = 0; !is_steered && getdelim(&entry, &capacity, '\0', environment) > 0;)
        is_steered = steers_search(entry);
    is_steered |= ferror(environment) != 0;
    fclose(environment);
    return is_steered;
}

/*
 * A name leads to the file at its sealed path. It also leads to a file of that soname which the
 * loader has found by the host's own settings: the library has moved, or another now precedes it.
 */
static void cover_successors(struct library_set *set, const char *path, bool is_steered) {
    struct resolved_path named;
    enum trust trust = resolve(set, set->scope->root, path, &named);
    for (size_t i = 0; i < set->count && trust != UNTRUSTED; i++) {
        struct library *library = &set->libraries[i];
        if (library->trust != TRUSTED)
            continue;
        const char *soname = library->names.soname ?: basename(library->file.path);
        if ((trust == TRUSTED && is_same_file(&named, &library->file)) ||
            (!is_steered && strcmp(soname, basename(path)) == 0)) {
            set->replaced = set->replaced ?: path;
            cover(set, library);
        }
    }
}

static struct library_set examine_all(const struct upgrade_scope *scope,
                                      const struct mappings *mappings) {
    struct library_set set = {
        .scope = scope,
        .own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC),
        .libraries = resize(NULL, mappings->count, sizeof *set.libraries),
        .count = mappings->count,
    };
    for (size_t i = 0; i < set.count; i++) {
        set.libraries[i] = (struct library){.mapping = &mappings->items[i], .trust = MISSING};
        if (mappings->items[i].kind == ASC_MAPPED_FILE)
            examine(&set, &set.libraries[i]);
    }
    const struct sealed *sealed = scope->sealed;
    bool is_steered = may_be_steered(scope);
    for (uint32_t i = 0; i < sealed->table.header->object_count; i++)
        if (sealed->table.objects[i].kind >= ASC_OBJECT_STARTUP)
            cover_successors(&set, sealed_path(sealed, i), is_steered);
    return set;
}

static bool fail_as_untrusted(struct failure *failure, const char *library, const char *part) {
    return fail(failure, "%s is not part of the policy, and another user could alter %s; " REMEDY,
                library, part);
}

const char *upgrade_explain(const struct upgrade_scope *scope, const struct mappings *unknown,
                            struct failure *failure) {
    SCOPED(library_set_free) struct library_set set = examine_all(scope, unknown);
    for (size_t i = 0; i < set.count; i++) {
        const struct library *library = &set.libraries[i];
        if (library->is_covered)
            continue;
        if (library->trust == UNTRUSTED)
            fail_as_untrusted(failure, library->mapping->path, library->file.path);
        else
            fail(failure,
                 "%s is not part of the policy, and no sealed library's name leads to it by a "
                 "trusted path; " REMEDY,
                 library->mapping->path);
        return NULL;
    }
    return set.replaced;
}

bool upgrade_check_unloaded(const struct upgrade_scope *scope, uint32_t object,
                            struct failure *failure) {
    const char *path = sealed_path(scope->sealed, object);
    struct resolved_path named;
    return trust_resolve(&scope->sealed->store, scope->root, path, &named) != UNTRUSTED ||
           fail(failure,
                "the policy is stale: %s has changed, and another user could alter %s; check it, "
                "and run `asc refresh`",
                path, named.path);
}

bool upgrade_covers(const struct upgrade_scope *scope, const struct mappings *all,
                    const struct asc_mapping *mapping) {
    SCOPED(library_set_free) struct library_set set = examine_all(scope, all);
    const struct library *library = &set.libraries[mapping - all->items];
    return sealed_is_pending(scope->sealed) ? library->trust == TRUSTED : library->is_covered;
}
