#include "argument_buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/common.h"
#include "tracer/tracee.h"

/* Holds the two longest paths. */
#define SMALLEST_SIZE (3 * ASC_PAGE_SIZE)
#define NAME "asc"
/* Past the red zone, where a signal's frame would go. */
#define SCRATCH_DEPTH 256

static int reopen(const struct window *window, int tid, struct stat *status) {
    return open_regular(AT_FDCWD, proc_fd_path(tid, window->fd).path, O_RDWR, status);
}

static bool adopt(struct window *window, int tid) {
    struct stat status;
    SCOPED_FD fd = reopen(window, tid, &status);
    /* Under `ulimit -f`, only a part of it can be used. */
    struct rlimit limit = {WINDOW_SIZE, WINDOW_SIZE};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t size = limit.rlim_cur < WINDOW_SIZE ? limit.rlim_cur : WINDOW_SIZE;
    if (fd < 0 || size < SMALLEST_SIZE || ftruncate(fd, (off_t)size) < 0)
        return false;
    memset(window->taken + size / WINDOW_UNIT, true, sizeof window->taken - size / WINDOW_UNIT);
    void *bytes = mmap(NULL, WINDOW_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    window->bytes = bytes == MAP_FAILED ? NULL : bytes;
    /* The workers are our forks. */
    madvise(bytes, WINDOW_SIZE, MADV_DONTFORK);
    window->file = (struct asc_file_identity){status.st_dev, status.st_ino};
    return window->bytes && fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK) == 0;
}

/* A signal handler may have run since the last stage. */
static bool is_still_held(const struct window *window, int tid) {
    struct stat status;
    SCOPED_FD fd = reopen(window, tid, &status);
    return fd >= 0 && status.st_dev == window->file.device && status.st_ino == window->file.inode;
}

static bool make_call(struct asc_call *call, uint32_t number, const uint64_t arguments[6]) {
    call->number = number;
    memcpy(call->arguments, arguments, sizeof call->arguments);
    return true;
}

bool window_next_call(struct window *window, int tid, struct asc_call *call) {
    struct asc_cursor cursor;
    uint64_t fd = (uint64_t)window->fd;
    if (call->architecture != ASC_NATIVE_ARCHITECTURE)
        window->stage = WINDOW_FAILED;
    if (window->stage == WINDOW_TO_CREATE && tracee_read_cursor(tid, &cursor) &&
        tracee_write_memory(tid, cursor.stack_pointer - SCRATCH_DEPTH, NAME, sizeof NAME))
        return make_call(
            call, ASC_NR_memfd_create,
            (uint64_t[6]){cursor.stack_pointer - SCRATCH_DEPTH, MFD_CLOEXEC | MFD_ALLOW_SEALING});
    if (window->stage == WINDOW_TO_MAP && is_still_held(window, tid))
        return make_call(call, ASC_NR_mmap,
                         (uint64_t[6]){ASC_WINDOW_START, WINDOW_SIZE, PROT_READ,
                                       MAP_SHARED | MAP_FIXED_NOREPLACE, fd});
    if (window->stage == WINDOW_TO_CLOSE)
        return make_call(call, ASC_NR_close, (uint64_t[6]){fd});
    window->stage = WINDOW_FAILED;
    return false;
}

void window_take_result(struct window *window, int tid, int64_t result) {
    if (window->stage == WINDOW_TO_CREATE) {
        window->fd = (int)result;
        window->stage = result < 0           ? WINDOW_FAILED
                        : adopt(window, tid) ? WINDOW_TO_MAP
                                             : WINDOW_TO_CLOSE;
    } else if (window->stage == WINDOW_TO_MAP) {
        window->is_mapped = result == ASC_WINDOW_START;
        window->stage = WINDOW_TO_CLOSE;
    } else {
        window->stage = window->is_mapped ? WINDOW_READY : WINDOW_FAILED;
    }
}

void window_free(struct window *window) {
    if (window && window->bytes)
        munmap(window->bytes, WINDOW_SIZE);
    free(window);
}

bool slot_reserve(struct slot *slot, struct window *window, size_t size) {
    size_t units = size / WINDOW_UNIT + 1;
    for (size_t end = 0, run = 0; end < ASC_COUNT(window->taken);) {
        run = window->taken[end++] ? 0 : run + 1;
        if (run == units) {
            memset(window->taken + end - units, true, units);
            *slot = (struct slot){window, (end - units) * WINDOW_UNIT, units * WINDOW_UNIT, 0};
            return true;
        }
    }
    return false;
}

uint64_t slot_put(struct slot *slot, const void *bytes, size_t size) {
    size_t offset = slot->start + slot->used;
    if (size > slot->size - slot->used)
        abort();
    memcpy(slot->window->bytes + offset, bytes, size);
    slot->used += (size + 7) / 8 * 8;
    return ASC_WINDOW_START + offset;
}

void slot_release(struct slot *slot) {
    if (slot->window) {
        /* Forks can read the window, and may have less privilege. */
        memset(slot->window->bytes + slot->start, 0, slot->used);
        memset(slot->window->taken + slot->start / WINDOW_UNIT, false, slot->size / WINDOW_UNIT);
    }
    slot->window = NULL;
}
