/*
 * Works out the executable mappings from the program's headers and the loader's list. Landlock can
 * allow a descendant's /proc/self/maps only together with all of /proc.
 */
#include "own_maps.h"

#include <linux/limits.h>

#include "admission/cstring.h"
#include "files.h"
#include "heap.h"
#include "support/link_map.h"

struct listing {
    struct asc_mapping *mappings;
    size_t count;
};

static void add(struct listing *listing, struct asc_mapping mapping) {
    listing->mappings = heap_resize(listing->mappings, listing->count + 1, sizeof mapping);
    listing->mappings[listing->count++] = mapping;
}

static void add_code(struct listing *listing, const char *path, uintptr_t bias,
                     const Elf64_Phdr *segments, size_t count) {
    for (const Elf64_Phdr *load = segments; load < segments + count; load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_X)
            add(listing, (struct asc_mapping){
                             .start = page_floor(bias + load->p_vaddr),
                             .end = page_ceiling(bias + load->p_vaddr + load->p_memsz),
                             .offset = page_floor(load->p_offset),
                             .kind = path[0] == '[' ? ASC_MAPPED_ANONYMOUS : ASC_MAPPED_FILE,
                             .path = (char *)path,
                         });
}

static const Elf64_Phdr *first_segment(const struct elf_file *file, uint32_t type) {
    for (size_t i = 0; i < file->header.e_phnum; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

/* An upgrade may have replaced the file since. Its first page has the headers and the build id. */
static bool is_loaded_from(const struct link_map *map, const struct elf_file *file) {
    const Elf64_Phdr *dynamic = first_segment(file, PT_DYNAMIC);
    const Elf64_Phdr *first = first_segment(file, PT_LOAD);
    char page[ASC_PAGE_SIZE];
    const size_t size = first->p_filesz < sizeof page ? first->p_filesz : sizeof page;
    return dynamic && map->bias + dynamic->p_vaddr == map->dynamic &&
           read_exactly(file->fd, page, size, first->p_offset) &&
           asc_equal(page, (const void *)(map->bias + first->p_vaddr), size);
}

static void add_library(struct listing *listing, const struct link_map *map) {
    struct elf_file file;
    const bool is_open = open_elf(&file, map->name) == 0;
    if (is_open && is_loaded_from(map, &file))
        add_code(listing, map->name, map->bias, file.segments, file.header.e_phnum);
    else
        add(listing, (struct asc_mapping){
                         .deleted = true, .kind = ASC_MAPPED_FILE, .path = (char *)map->name});
    if (is_open)
        SYSCALL(close, file.fd);
}

/* The runtime's segment is the last, and gives the bias even in a static PIE. */
static bool add_program(struct listing *listing, const struct process_start *start) {
    char *path = heap_resize(NULL, PATH_MAX, 1);
    const long length = SYSCALL(readlink, "/proc/self/exe", path, PATH_MAX - 1);
    if (length < 0)
        return false;
    path[length] = '\0';
    asc_strip_deleted(path);
    const Elf64_Phdr *segments = (const void *)auxv_get(start, AT_PHDR);
    const size_t count = auxv_get(start, AT_PHNUM);
    uintptr_t bias = 0;
    for (const Elf64_Phdr *load = segments; load < segments + count; load++)
        bias = load->p_type == PT_LOAD ? (uintptr_t)&preamble - load->p_vaddr : bias;
    add_code(listing, path, bias, segments, count);
    return true;
}

static void add_vdso(struct listing *listing, const Elf64_Ehdr *vdso) {
    add_code(listing, "[vdso]", (uintptr_t)vdso, (const void *)((const char *)vdso + vdso->e_phoff),
             vdso->e_phnum);
}

bool list_loaded_objects(struct asc_process *process, const struct process_start *start) {
    struct listing listing = {0};
    const struct debug_state *state = find_debug_state(start);
    if ((auxv_get(start, AT_BASE) && !state) || !add_program(&listing, start))
        return false;
    const size_t runtime = listing.count - 1;
    const Elf64_Ehdr *vdso = (const void *)auxv_get(start, AT_SYSINFO_EHDR);
    if (vdso)
        add_vdso(&listing, vdso);
    /* The loader lists the program first, and the vDSO too. */
    for (const struct link_map *map = state && state->first ? state->first->next : NULL; map;
         map = map->next)
        if (map->bias != (uintptr_t)vdso)
            add_library(&listing, map);
    *process = (struct asc_process){.mappings = listing.mappings,
                                    .mapping_count = listing.count,
                                    .runtime = &listing.mappings[runtime],
                                    .vdso = (const char *)vdso};
    return true;
}
