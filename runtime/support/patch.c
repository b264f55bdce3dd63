/* Writes to executable pages, and finds room for new code near old code. */
#include "patch.h"

#include <linux/fcntl.h>
#include <linux/memfd.h>
#include <linux/mman.h>

#include "ancestors.h"

/*
 * /proc/self/mem comes first. It works where a service forbids writable code, and doesn't split a
 * library's mapping, which would slow each fork. No ancestor's rules allow it, since it would let a
 * program change its code.
 */
struct patcher begin_patching(void) {
    if (are_files_ruled())
        return (struct patcher){.memory = -1};
    return (struct patcher){.memory = SYSCALL(open, "/proc/self/mem", O_WRONLY | O_CLOEXEC)};
}

static long write_with_mprotect(uintptr_t address, const void *code, size_t size) {
    uintptr_t first = page_floor(address);
    size_t length = page_ceiling(address + size) - first;
    /* The pages stay executable, since another thread may be running there. */
    long result = SYSCALL(mprotect, first, length, PROT_READ | PROT_WRITE | PROT_EXEC);
    if (result < 0)
        return result;
    __builtin_memcpy((void *)address, code, size);
    return SYSCALL(mprotect, first, length, PROT_READ | PROT_EXEC);
}

/* The pages are never writable, which suits MemoryDenyWriteExecute=. */
static long replace_pages(uintptr_t address, const void *code, size_t size) {
    uintptr_t first = page_floor(address);
    size_t length = page_ceiling(address + size) - first;
    long copy = SYSCALL(memfd_create, "asc-code", MFD_CLOEXEC);
    if (copy < 0)
        return copy;
    bool is_written = SYSCALL(pwrite64, copy, first, length, 0) == (long)length &&
                      SYSCALL(pwrite64, copy, code, size, address - first) == (long)size;
    long result = is_written ? SYSCALL(mmap, first, length, PROT_READ | PROT_EXEC,
                                       MAP_PRIVATE | MAP_FIXED, copy)
                             : -ENOSPC;
    close_untracked(copy);
    return result < 0 ? result : 0;
}

void write_code(struct patcher *patcher, uintptr_t address, const void *code, size_t size) {
    if (patcher->error || SYSCALL(pwrite64, patcher->memory, code, size, address) == (long)size)
        return;
    patcher->error = write_with_mprotect(address, code, size);
    if (patcher->error)
        patcher->error = replace_pages(address, code, size);
}

long end_patching(struct patcher *patcher) {
    if (patcher->memory >= 0)
        close_untracked(patcher->memory);
    return patcher->error;
}

long map_within_reach(uintptr_t code, size_t code_size, size_t size, uintptr_t hint) {
    const uintptr_t step = 1 << 20, reach = NEAR_JUMP_REACH - code_size - size;
    /* The search goes downward, since a mapping above a program would stop its heap's growth. */
    for (uintptr_t distance = 0; distance < reach && distance < code; distance += step) {
        long start = SYSCALL(mmap, distance ? code - distance : hint, size, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (start < 0 || (uintptr_t)start - code + reach < 2 * reach)
            return start;
        SYSCALL(munmap, start, size);
    }
    return -ENOMEM;
}

static struct { uintptr_t from, to; } moved;

void note_moved_code(uintptr_t from, uintptr_t to) {
    moved.from = from;
    moved.to = to;
}

uintptr_t present_place_of(uintptr_t code) {
    return code == moved.from ? moved.to : code;
}
