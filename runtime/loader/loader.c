/* Prepares the zone, the loader and the auxiliary vector, before any other code has run. */
#include "loader.h"

#include <linux/fcntl.h>
#include <linux/mman.h>

#include "detours/detours.h"
#include "landlock/landlock.h"
#include "support/ancestors.h"
#include "verify/verify.h"
#include "zone/debugger.h"
#include "zone/zone.h"

/* This is AT_PHDR as the kernel gave it, while the loader sees a copy. */
static uintptr_t original_headers;

bool has_hidden_interpreter(const struct process_start *start) {
    return program_header(start, ASC_PT_HIDDEN_INTERP);
}

static bool is_sure_of_tracer(const struct asc_table *table) {
    const enum remaining_rules rules = rules_left_by_landlock(table);
    return rules == RULES_FOR_TRACER || (rules != NO_RULES && !has_daemon() && !inherited_rules());
}

/*
 * Returns the table once a zone is ready for the loader, and otherwise NULL. Without a zone the
 * program starts like any other, and admission gives it a tracer.
 */
static const struct asc_table *prepare_zone(const struct process_start *start) {
    const struct asc_table *table = is_under_tracer() ? NULL : sealed_table();
    bool is_ready = table && table->header->flags & ASC_FLAG_ZONE && !is_sure_of_tracer(table) &&
                    has_user_dispatch() && claim_zone(start) && move_vdso(start);
    return is_ready ? table : NULL;
}

/*
 * The loader learns its own name from PT_INTERP. It gets a copy of the headers, because gdb
 * relocates a program only if those in its memory equal those in its file.
 */
static void reveal_interpreter(const struct process_start *start) {
    original_headers = auxv_get(start, AT_PHDR);
    size_t count = auxv_get(start, AT_PHNUM), size = count * sizeof(Elf64_Phdr);
    long memory = SYSCALL(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (memory < 0)
        refuse("", "can't map a page for the program's headers", memory, "raise `ulimit -v`");
    Elf64_Phdr *headers = __builtin_memcpy((void *)memory, (const void *)original_headers, size);
    for (Elf64_Phdr *header = headers; header < headers + count; header++) {
        if (header->p_type == ASC_PT_HIDDEN_INTERP)
            header->p_type = PT_INTERP;
        if (header->p_type == PT_PHDR)
            header->p_vaddr += (uintptr_t)headers - original_headers;
    }
    SYSCALL(mprotect, headers, size, PROT_READ);
    auxv_set(start, AT_PHDR, (uintptr_t)headers);
}

uintptr_t start_loader(const struct process_start *start) {
    const Elf64_Phdr *hidden = program_header(start, ASC_PT_HIDDEN_INTERP);
    const char *path = (const char *)program_address(start, hidden->p_vaddr);
    const struct asc_table *table = prepare_zone(start);
    long fd = SYSCALL(open, path, O_RDONLY | O_CLOEXEC);
    /* Only the sealed loader has known sites, and so can be made to use the zone. */
    uint32_t object = table && fd >= 0 ? identify_library(table, fd) : ASC_NO_OBJECT;
    struct interpreter loader;
    long result = fd < 0 ? fd : map_interpreter(fd, object != ASC_NO_OBJECT, &loader);
    if (result < 0)
        refuse(path, " is this program's dynamic loader, and can't be loaded", result,
               "install it, or let the program read it");
    SYSCALL(close, fd);
    if (object != ASC_NO_OBJECT)
        detour_loader(table, object, loader.bias);

    /* asc-tandem reads this at the next call, to learn which calls are the loader's. */
    auxv_set(start, AT_BASE, loader.bias);
    connect_debugger(loader.bias);
    publish_auxv(start);
    reveal_interpreter(start);
    return loader.entry;
}

void finish_loading(const struct process_start *start) {
    if (original_headers)
        auxv_set(start, AT_PHDR, original_headers);
}
