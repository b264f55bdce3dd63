/* Finds the table and the libraries' addresses, before the program is admitted. */
#include <linux/fcntl.h>
#include <linux/mman.h>

#include "checks.h"
#include "entries_x86_64.h"
#include "support/ancestors.h"
#include "support/link_map.h"
#include "verify/files.h"
#include "verify/heap.h"
#include "verify/verify.h"

struct load_checks load_checks;

bool has_load_checks(void) {
    return load_checks.entries;
}

static void use_table(const struct asc_table *table) {
    const struct asc_load_checks *head = (const void *)(table->strings + ASC_LOAD_CHECKS_OFFSET);
    const struct asc_entry *entries = (const void *)(head + 1);
    const struct asc_variable_span *spans = (const void *)(entries + head->entry_count);
    const struct asc_uncovered_function *functions = (const void *)(spans + head->span_count);
    const uint32_t *words = (const void *)(functions + head->function_count);
    load_checks = (struct load_checks){
        .table = *table,
        .entries = entries,
        .entry_count = head->entry_count,
        .uncovered = {.hashes = words, .count = head->uncovered_count},
        .converters = {.hashes = words + head->uncovered_count, .count = head->converter_count},
        .spans = spans,
        .span_count = head->span_count,
        .functions = functions,
        .function_count = head->function_count,
        .names = (const char *)(words + head->uncovered_count + head->converter_count),
    };
}

static void *map_memory(size_t size) {
    long address = SYSCALL(mmap, 0, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    return address < 0 ? NULL : (void *)address;
}

/* Without the copy, each sealed library is recognised by its digest. */
static void keep_versions(const struct own_layout *own) {
    size_t size = own->layout.table.header->object_count * sizeof *own->versions;
    void *copy = map_memory(size);
    load_checks.versions = copy ? __builtin_memcpy(copy, own->versions, size) : NULL;
}

static bool is_startup_library(const struct asc_layout *layout, uintptr_t bias) {
    for (size_t i = 0; i < layout->placement_count; i++)
        if (layout->placements[i].bias == bias && layout->placements[i].object != ASC_NO_OBJECT)
            return layout->table.objects[layout->placements[i].object].kind == ASC_OBJECT_STARTUP;
    return false;
}

/* The loader lists a preloaded library before those that the program needs, and no auditor. */
static bool came_by_dlopen(const struct asc_layout *layout, uintptr_t bias,
                           const struct debug_state *state) {
    bool is_last = false;
    for (const struct link_map *map = state ? state->first : NULL; map; map = map->next)
        is_last = map->bias == bias || (is_last && !is_startup_library(layout, map->bias));
    return is_last;
}

static void prepare_reports(const struct own_layout *own, const struct process_start *start) {
    /* The environment says where the log is, and a privileged start must not trust it. */
    prepare_context(&context, own,
                    auxv_get(start, AT_SECURE) ? (char *[]){NULL} : start->environment,
                    !(inherited_rules() & ASC_RULES_IN_LSM));
    /* The handler writes no line unless it recognises standard error, and learning is silent. */
    if (has_flag(ASC_FLAG_LEARN))
        context.standard_error = (struct asc_file_identity){0};
}

static void judge_early_lookups(const struct own_layout *own, const uint64_t *biases,
                                const struct process_start *start) {
    prepare_reports(own, start);
    if (report_early_results(biases) && !has_flag(ASC_FLAG_AUDIT))
        SYSCALL(exit_group, ASC_NOT_ADMITTED);
}

static void judge_unknown_library(const struct own_layout *own, const struct asc_placement *library,
                                  const struct process_start *start) {
    const char *path = library->mapping.path;
    long fd = open_regular(path, O_RDONLY, &(struct stat){0});
    if (fd < 0 || !came_by_dlopen(&own->layout, library->bias, find_debug_state(start)))
        refuse(path, ASC_NOT_PART_OF_POLICY, 0, "");
    prepare_reports(own, start);
    if (!may_load(fd, true))
        SYSCALL(exit_group, ASC_NOT_ADMITTED);
    SYSCALL(close, fd);
}

static void start_by_itself(const struct process_start *start) {
    const struct asc_table *table = sealed_table();
    const struct own_layout *own =
        table && table->header->flags & ASC_FLAG_LOAD_CHECKS ? lay_out_self(start) : NULL;
    if (!own)
        return;
    use_table(table);
    keep_versions(own);
    if (inherited_rules() & ASC_RULES_IN_LSM)
        set_load_reporter(KERNEL_LOGS);
    size_t size = table->header->object_count * sizeof(uint64_t);
    uint64_t *biases = __builtin_memset(heap_resize(NULL, 1, size), 0, size);
    for (size_t i = 0; i < own->layout.placement_count; i++) {
        const struct asc_placement *placement = &own->layout.placements[i];
        if (asc_is_unknown_library(placement))
            judge_unknown_library(own, placement, start);
        else if (placement->object != ASC_NO_OBJECT)
            biases[placement->object] = placement->bias;
    }
    /* That search reads /proc/self/mem. */
    if (load_checks.function_count && !are_files_ruled())
        judge_early_lookups(own, biases, start);
    struct patcher patcher = begin_patching();
    divert_entries(&patcher, biases);
    end_patching(&patcher);
}

/* An ancestor's rules could refuse or count any file that is opened, so its tracer reads them. */
static void start_with_tracer(void) {
    struct asc_placed_table *placed = map_memory(sizeof *placed);
    if (!placed)
        return;
    struct asc_table table;
    uintptr_t unused = (uintptr_t)placed;
    if (SYSCALL(prctl, ASC_LOADING, ASC_ASKS_FOR_TABLE, &preamble, placed) == ASC_LOADING &&
        !asc_table_parse(&table, placed->table, placed->size)) {
        use_table(&table);
        divert_entries(&(struct patcher){.memory = -1}, placed->biases);
        unused = page_ceiling((uintptr_t)placed->table + placed->size);
    }
    SYSCALL(munmap, unused, (uintptr_t)(placed + 1) - unused);
}

void start_load_checks(const struct process_start *start) {
    find_link_maps(start);
    long answer = SYSCALL(prctl, ASC_LOADING, ASC_ASKS_IF_WATCHED);
    if (answer > ASC_LOADING)
        start_with_tracer();
    else
        start_by_itself(start);
    /* A tracer admits the program next, and the heap could not be unmapped after that. */
    if (answer == ASC_LOADING)
        forget_layout();
}
