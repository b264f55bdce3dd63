/*
 * The vDSO makes real system calls for some clocks, so it must lie in the zone too. It finds its
 * data by their distance, so they move with it. An ancestor's rules may hide /proc/self/maps, so
 * this learns their extent from the kernel's answers.
 */
#include "zone.h"

#include <linux/mman.h>

#include "debugger.h"

/* The vDSO and its data have fewer pages than this, on either side of its start. */
#define MAX_EXTENT (32 * ASC_PAGE_SIZE)

/* The kernel refuses to dump its special mappings, and any other is dumped already. */
static bool is_special(uintptr_t page) {
    return SYSCALL(madvise, page, ASC_PAGE_SIZE, MADV_DODUMP) == -EINVAL;
}

/* A special mapping can't be split, so only its whole size works. Returns where the moves ended. */
static uintptr_t move_mappings(uintptr_t first, uintptr_t end, uintptr_t distance) {
    for (uintptr_t next = first + ASC_PAGE_SIZE; next <= end; next += ASC_PAGE_SIZE)
        if (SYSCALL(mremap, first, next - first, next - first, MREMAP_MAYMOVE | MREMAP_FIXED,
                    first + distance) >= 0)
            first = next;
    return first;
}

/* Makes libc use system calls instead. Admission ignores a vDSO that is not executable. */
static bool disable_vdso(const struct process_start *start, uintptr_t vdso, uintptr_t end) {
    if (SYSCALL(mprotect, vdso, end - vdso, PROT_READ) < 0)
        return false;
    for (Elf64_auxv_t *entry = start->auxv; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_SYSINFO_EHDR)
            *entry = (Elf64_auxv_t){.a_type = AT_IGNORE};
    return true;
}

bool move_vdso(const struct process_start *start) {
    const uintptr_t vdso = auxv_get(start, AT_SYSINFO_EHDR);
    if (!vdso)
        return true;
    uintptr_t first = vdso, end = vdso;
    while (vdso - first < MAX_EXTENT && is_special(first - ASC_PAGE_SIZE))
        first -= ASC_PAGE_SIZE;
    while (end - vdso < MAX_EXTENT && is_special(end))
        end += ASC_PAGE_SIZE;
    /* A sandbox may give every madvise the same answer. */
    if (first == vdso || end == vdso || vdso - first == MAX_EXTENT || end - vdso == MAX_EXTENT)
        return false;
    /* A debugger has noted the vDSO's address by now, and may have put breakpoints there. */
    if (is_debugger_waiting())
        return disable_vdso(start, vdso, end);

    const uintptr_t distance = take_from_zone(end - first) - first;
    const uintptr_t reached = move_mappings(first, end, distance);
    if (reached == end)
        auxv_set(start, AT_SYSINFO_EHDR, vdso + distance);
    else /* A kernel may seal these mappings. */
        move_mappings(first + distance, reached + distance, -distance);
    return reached == end;
}
