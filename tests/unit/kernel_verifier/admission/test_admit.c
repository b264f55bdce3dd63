/* Runs admission with a host that has no files. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "admission/admit.h"
#include "core/abi_x86_64.h"

#define PROGRAM "555500001000-555500002000 r-xp 00001000 08:01 11    /bin/app"
#define LIBRARY(name) "7f0000002000-7f0000003000 r-xp 00002000 08:01 12    " name
#define PROGRAM_SITE 0x555500001100
#define LIBRARY_SITE 0x7f0000002200

static void *resize(void *memory, size_t count, size_t size) {
    return realloc(memory, count * size + 1);
}

static const struct asc_heap heap = {.resize = resize, .release = free};

static bool locate_program(void *context, const struct asc_mapping *mapping, uint64_t *bias) {
    *bias = mapping->start - mapping->offset;
    return true;
}

static enum asc_library_file identify_library(void *context, const struct asc_mapping *mapping,
                                              uint32_t *object, uint64_t *bias) {
    if (strcmp(mapping->path, "/lib/secret.so") == 0)
        return ASC_FILE_UNREADABLE;
    if (strcmp(mapping->path, "/lib/sealed.so") == 0)
        *object = 1;
    return ASC_FILE_READ;
}

static struct asc_layout layout;

/* The program may call getpid, and its one library getppid. `second` may be empty. */
static int admit(uint32_t flags, const char *first, const char *second) {
    static const struct asc_object objects[] = {{.kind = ASC_OBJECT_PROGRAM},
                                                {.kind = ASC_OBJECT_STARTUP}};
    static const struct asc_descriptor descriptors[] = {
        {.site = 0x1100, .object = 0, .number = ASC_NR_getpid},
        {.site = 0x2200, .object = 1, .number = ASC_NR_getppid},
    };
    static const struct asc_rule no_rules[1];
    static struct asc_header header;
    header = (struct asc_header){.flags = flags, .object_count = 2, .descriptor_count = 2};
    const struct asc_table table = {.header = &header,
                                    .objects = objects,
                                    .rules = no_rules,
                                    .descriptors = descriptors,
                                    .strings = "/lib/sealed.so"};

    char lines[3][100] = {PROGRAM};
    strcpy(lines[1], first);
    strcpy(lines[2], second);
    struct asc_mapping mappings[3];
    struct asc_process process = {.mappings = mappings, .runtime = mappings};
    for (size_t i = 0; i < ASC_COUNT(lines); i++)
        process.mapping_count += asc_parse_mapping(lines[i], &mappings[process.mapping_count]);

    layout.heap = &heap;
    asc_layout_free(&layout);
    layout = (struct asc_layout){.heap = &heap};
    const struct asc_host host = {.locate_program = locate_program,
                                  .identify_library = identify_library};
    return asc_admit(&layout, &table, &process, &host).outcome;
}

static enum asc_verdict check(uint64_t site, uint32_t number) {
    const struct asc_call call = {
        .site = site, .number = number, .architecture = ASC_NATIVE_ARCHITECTURE};
    return asc_check(&layout.policy, &call);
}

static void test_parsing(void) {
    char line[] = "7f00-8f00 rw-s 0000a000 103:02 4242   /memfd:a b (deleted)";
    struct asc_mapping mapping;
    for (size_t size = 0; size < sizeof "7f00-8f00 rw-s 0000a000"; size++) {
        char *prefix = strndup(line, size);
        assert(!asc_parse_mapping(prefix, &mapping));
        free(prefix);
    }
    assert(asc_parse_mapping(line, &mapping));
    assert(mapping.start == 0x7f00 && mapping.end == 0x8f00 && mapping.offset == 0xa000);
    assert(mapping.readable && mapping.writable && !mapping.executable && mapping.shared);
    assert(mapping.inode == 4242 && mapping.deleted && mapping.kind == ASC_MAPPED_MEMFD);
    assert(strcmp(mapping.path, "/memfd:a b") == 0);
}

static void test_sites(void) {
    assert(admit(0, LIBRARY("/lib/sealed.so"), "") == ASC_PLACED && !layout.needs_tracer);
    assert(check(PROGRAM_SITE, ASC_NR_getpid) == ASC_ALLOWED);
    assert(check(LIBRARY_SITE, ASC_NR_getppid) == ASC_ALLOWED);
    assert(check(LIBRARY_SITE, ASC_NR_getpid) == ASC_VIOLATES_NUMBER);
    assert(check(LIBRARY_SITE + 1, ASC_NR_getppid) == ASC_VIOLATES_SITE);
}

static void test_refusals(void) {
    const char *preloaded = "7e0000000000-7e0000001000 r-xp 00000000 08:01 13 /tmp/other.so";
    assert(admit(0, LIBRARY("/lib/sealed.so"), preloaded) == ASC_LIBRARY_IS_UNKNOWN);
    assert(admit(0, LIBRARY("/lib/newer.so"), "") == ASC_LIBRARY_HAS_CHANGED);
    assert(admit(0, LIBRARY("/lib/secret.so"), "") == ASC_HOST_HAS_REFUSED);
    assert(admit(ASC_FLAG_UNSEALED, "", "") == ASC_NOT_SEALED);
}

static void test_a_stale_program(void) {
    assert(admit(ASC_FLAG_NUMBERS_WHEN_STALE, LIBRARY("/lib/newer.so"), "") == ASC_PLACED);
    assert(strcmp(layout.fallback_cause, "/lib/sealed.so") == 0);
    assert(check(LIBRARY_SITE + 1, ASC_NR_getpid) == ASC_ALLOWED);
    assert(check(LIBRARY_SITE, ASC_NR_mkdir) != ASC_ALLOWED);
    assert(check(0x1000, ASC_NR_getpid) == ASC_VIOLATES_SITE);
}

int main(void) {
    test_parsing();
    test_sites();
    test_refusals();
    test_a_stale_program();
    puts("passed");
}
