/* Loads the embedded BPF object with libbpf, and pins its maps and programs. */
#include "loader.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

__asm__(".pushsection .rodata\n.balign 8\n.globl lsm_object, lsm_object_end\n"
        "lsm_object: .incbin \"" LSM_OBJECT "\"\nlsm_object_end:\n.popsection");

#define KERNEL_NEEDS "it needs Linux 6.1 with CONFIG_BPF_LSM and CONFIG_DEBUG_INFO_BTF"

static void close_object(struct bpf_object **object) {
    bpf_object__close(*object);
}

static void free_types(struct btf **types) {
    btf__free(*types);
}

static int print_warnings(enum libbpf_print_level level, const char *format, va_list arguments) {
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static bool has_function(const struct btf *types, const char *prefix, const char *name) {
    char full[128];
    snprintf(full, sizeof full, "%s%s", prefix, name);
    return btf__find_by_name_kind(types, full, BTF_KIND_FUNC) >= 0;
}

/*
 * A missing hook would fail the whole load. So the programs for hooks that a kernel may lack are
 * marked with "?", and are loaded only where the hook exists.
 */
static void load_if_present(struct bpf_program *program, const struct btf *types) {
    const char *section = bpf_program__section_name(program), *target = strchr(section, '/') + 1;
    if (starts_with(section, "lsm/")) {
        bpf_program__set_autoload(program, has_function(types, "bpf_lsm_", target));
        return;
    }
    /* A call with no arguments is known by another of its names. */
    char other[128];
    snprintf(other, sizeof other, "__do_sys_%s", target + strlen("__x64_sys_"));
    bpf_program__set_autoload(program, has_function(types, "", target) ||
                                           (has_function(types, "", other) &&
                                            !bpf_program__set_attach_target(program, 0, other)));
}

/* The kernel has no more tasks than this, so a map of that size is never full. */
static uint32_t most_threads(void) {
    uint32_t count = 1 << 16;
    FILE *limit = fopen("/proc/sys/kernel/threads-max", "re");
    if (limit) {
        (void)!fscanf(limit, "%u", &count);
        fclose(limit);
    }
    return count;
}

static bool pin(int fd, const char *directory, const char *prefix, const char *name) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s%s", directory, prefix, name);
    return bpf_obj_pin(fd, path) == 0;
}

static bool pin_all(const struct bpf_object *object, const char *directory) {
    bool is_pinned =
        pin(bpf_object__find_map_fd_by_name(object, "asc.bss"), directory, "map-", "memory");
    struct bpf_map *map;
    bpf_object__for_each_map (map, object)
        if (!bpf_map__is_internal(map))
            is_pinned &=
                pin(bpf_map__fd(map), directory, "map-", bpf_map__name(map) + strlen("asc_"));
    struct bpf_program *program;
    bpf_object__for_each_program (program, object)
        if (bpf_program__autoload(program))
            is_pinned &= pin(bpf_program__fd(program), directory, "", bpf_program__name(program));
    return is_pinned;
}

bool load_and_pin(const char *directory, uint32_t capacity, struct failure *failure) {
    libbpf_set_print(print_warnings);
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "asc");
    SCOPED(free_types) struct btf *types = btf__load_vmlinux_btf();
    if (!types)
        return fail(failure, "this kernel doesn't describe its types; " KERNEL_NEEDS);
    SCOPED(close_object)
    struct bpf_object *object =
        bpf_object__open_mem(lsm_object, (size_t)(lsm_object_end - lsm_object), &options);
    if (!object)
        return fail(failure, "libbpf can't read the LSM: %m; it needs libbpf 1.1 or later");

    struct bpf_program *program;
    bpf_object__for_each_program (program, object)
        if (!bpf_program__autoload(program))
            load_if_present(program, types);
    uint32_t threads = most_threads();
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "asc_threads"), threads);
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "asc_processes"),
                             capacity ? capacity : threads);
    if (bpf_object__load(object) < 0)
        return fail(failure, "the kernel refused the LSM: %m; " KERNEL_NEEDS
                             ", and hardened programs use the tracer without it");
    return pin_all(object, directory) ||
           fail(failure, "can't pin the LSM in %s: %m; make that writable", directory);
}
