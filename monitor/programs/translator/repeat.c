/*
 * Repeats mmap and its relatives in the clone, and keeps the code cache and the taint map in step.
 */
#include "repeat.h"

#include <linux/mman.h>

#include "programs/translator/clone/clone.h"
#include "programs/translator/taint/taint.h"
#include "programs/translator/x86_64/cache.h"

static void expect(int64_t result, uint64_t expected, uint64_t address) {
    if ((uint64_t)result != expected)
        fail_epoch(NO_MEMORY, address);
}

static void protection_has_changed(uint64_t start, uint64_t size) {
    forget_what_is_readable();
    cache_forget(start, page_end(size));
}

static void content_has_gone(uint64_t start, uint64_t size) {
    protection_has_changed(start, size);
    taint_fill(start, page_end(size), false);
}

static void map(const uint64_t *arguments, uint64_t address) {
    uint64_t size = arguments[1], kept = MAP_FIXED | MAP_NORESERVE | MAP_GROWSDOWN;
    uint64_t flags = (arguments[3] & kept) | MAP_PRIVATE | MAP_ANONYMOUS;
    flags |= flags & MAP_FIXED ? 0 : MAP_FIXED_NOREPLACE;
    expect(SYSCALL(mmap, address, size, arguments[2], flags, -1), address, address);
    content_has_gone(address, size);
    taint_cover(address, arguments[2] ? size : 0);
}

/* One mapping of the program may be several in its fork, and mremap accepts only one at a time. */
static void remap_by_hand(uint64_t from, uint64_t old_size, uint64_t to, uint64_t size) {
    uint64_t kept = smaller(old_size, size), staying = to == from ? kept : 0;
    if (size > staying)
        expect(SYSCALL(mmap, to + staying, size - staying, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1),
               to + staying, to);
    memcpy((void *)to, (const void *)from, kept - staying);
    if (old_size > staying)
        expect(SYSCALL(munmap, from + staying, old_size - staying), 0, from);
}

static void remap(const struct repetition *call) {
    const uint64_t *arguments = call->arguments, to = call->result;
    uint64_t from = arguments[0], old_size = page_end(arguments[1]), size = page_end(arguments[2]);
    uint64_t flags = to == from ? 0 : arguments[3] | MREMAP_FIXED, kept = smaller(old_size, size);
    if (!call->is_made && (uint64_t)SYSCALL(mremap, from, old_size, size, flags, to) != to)
        remap_by_hand(from, old_size, to, size);
    taint_cover(to, size);
    if (to != from) {
        protection_has_changed(to, kept);
        taint_copy(to, from, kept);
        content_has_gone(from, kept);
    }
    content_has_gone(from + kept, old_size - kept);
    content_has_gone(to + kept, size - kept);
}

static void move_break(uint64_t end) {
    uint64_t old_end = (uint64_t)SYSCALL(brk, 0);
    expect(SYSCALL(brk, end), end, end);
    uint64_t low = page_end(smaller(old_end, end)), high = page_end(old_end < end ? end : old_end);
    content_has_gone(low, high - low);
    taint_cover(low, high - low);
}

/*
 * A call that failed may have done part of its work, so it is repeated and must fail in the same
 * way.
 */
void repeat(const struct repetition *call) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
    case ASC_NR_mmap:
        return map(a, call->result);
    case ASC_NR_mremap:
        return remap(call);
    case ASC_NR_brk:
        return move_break(call->result);
    case ASC_NR_mprotect:
        expect(SYSCALL(mprotect, a[0], a[1], a[2]), call->result, a[0]);
        taint_cover(a[0], a[2] && !call->result ? a[1] : 0);
        return protection_has_changed(a[0], a[1]);
    default: /* munmap, or an madvise that discards */
        expect(CALL_PADDED(call->number, a[0], a[1], a[2], 0, 0, 0, 0), call->result, a[0]);
        if (!call->result && !call->keeps_taint)
            content_has_gone(a[0], a[1]);
    }
}
