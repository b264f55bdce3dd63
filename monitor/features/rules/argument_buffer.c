/* Sets up the argument buffer in a task, and hands out slots in it. */
#include "argument_buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/common.h"
#include "tracer/tracee.h"

/* This size holds the two longest paths that one call can have. */
#define SMALLEST_SIZE (3 * ASC_PAGE_SIZE)
/*
 * Only a slot that starts in the first quarter of the buffer has a record. An idle thread may keep
 * such a slot for ever, so the rest of the buffer must stay free of them.
 */
#define RECORD_COUNT (ARGUMENT_BUFFER_SIZE / ARGUMENT_BUFFER_UNIT / 4)
#define RECORDS_OFFSET ARGUMENT_BUFFER_SIZE
#define RECORDS_SIZE (RECORD_COUNT * sizeof(struct trampoline_record))
/* The code comes last, so that mremap can't extend its mapping over the program's own strings. */
#define CODE_OFFSET (RECORDS_OFFSET + RECORDS_SIZE)
#define FILE_SIZE (CODE_OFFSET + ASC_PAGE_SIZE)
_Static_assert(RECORDS_SIZE % ASC_PAGE_SIZE == 0, "the code starts a page");

#define NAME "asc"
/* The memfd's name is written this far below the stack pointer, which is past the red zone. */
#define SCRATCH_DEPTH 256

static int reopen(const struct argument_buffer *argument_buffer, int tid, struct stat *status) {
    return open_regular(AT_FDCWD, proc_fd_path(tid, argument_buffer->fd).path, O_RDWR, status);
}

/* Sizes the task's new memfd, maps it in the tracer, and seals it against any other writer. */
static bool adopt(struct argument_buffer *argument_buffer, int tid) {
    struct stat status;
    SCOPED_FD fd = reopen(argument_buffer, tid, &status);
    /* Under `ulimit -f`, there may be no trampoline, and only a part of the buffer. */
    struct rlimit limit = {.rlim_cur = FILE_SIZE, .rlim_max = FILE_SIZE};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t size = limit.rlim_cur < FILE_SIZE ? limit.rlim_cur : FILE_SIZE;
    if (fd < 0 || size < SMALLEST_SIZE || ftruncate(fd, (off_t)size) < 0)
        return false;
    if (size < ARGUMENT_BUFFER_SIZE)
        memset(argument_buffer->taken + size / ARGUMENT_BUFFER_UNIT, true,
               sizeof argument_buffer->taken - size / ARGUMENT_BUFFER_UNIT);
    char *bytes = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    argument_buffer->bytes = bytes;
    /* The workers are forks of the tracer, and must not inherit a writable mapping. */
    madvise(bytes, FILE_SIZE, MADV_DONTFORK);
    argument_buffer->holds_trampoline = size == FILE_SIZE;
    if (argument_buffer->holds_trampoline)
        memcpy(bytes + CODE_OFFSET, trampoline_code,
               (uintptr_t)trampoline_code_end - (uintptr_t)trampoline_code);
    argument_buffer->file =
        (struct asc_file_identity){.device = status.st_dev, .inode = status.st_ino};
    return fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK) == 0;
}

/* A signal handler may have replaced the task's descriptor since the last stage. */
static bool is_still_held(const struct argument_buffer *argument_buffer, int tid) {
    struct stat status;
    SCOPED_FD fd = reopen(argument_buffer, tid, &status);
    return fd >= 0 && status.st_dev == argument_buffer->file.device &&
           status.st_ino == argument_buffer->file.inode;
}

static bool make_call(struct asc_call *call, uint32_t number, const uint64_t arguments[6]) {
    call->number = number;
    memcpy(call->arguments, arguments, sizeof call->arguments);
    return true;
}

bool argument_buffer_next_call(struct argument_buffer *argument_buffer, int tid,
                               struct asc_call *call) {
    struct asc_cursor cursor;
    uint64_t fd = (uint64_t)argument_buffer->fd;
    if (call->architecture != ASC_NATIVE_ARCHITECTURE)
        argument_buffer->stage = ARGUMENT_BUFFER_FAILED;
    if (argument_buffer->stage == ARGUMENT_BUFFER_TO_CREATE && tracee_read_cursor(tid, &cursor) &&
        tracee_write_memory(tid, cursor.stack_pointer - SCRATCH_DEPTH, NAME, sizeof NAME))
        return make_call(
            call, ASC_NR_memfd_create,
            (uint64_t[6]){cursor.stack_pointer - SCRATCH_DEPTH, MFD_CLOEXEC | MFD_ALLOW_SEALING});
    if (argument_buffer->stage == ARGUMENT_BUFFER_TO_MAP && is_still_held(argument_buffer, tid))
        return make_call(call, ASC_NR_mmap,
                         (uint64_t[6]){ASC_ARGUMENT_BUFFER_START, ARGUMENT_BUFFER_SIZE, PROT_READ,
                                       MAP_SHARED | MAP_FIXED_NOREPLACE, fd});
    if (argument_buffer->stage == ARGUMENT_BUFFER_TO_MAP_RECORDS &&
        is_still_held(argument_buffer, tid))
        return make_call(call, ASC_NR_mmap,
                         (uint64_t[6]){0, RECORDS_SIZE, PROT_READ, MAP_SHARED, fd, RECORDS_OFFSET});
    /* remap_file_pages could point a shared mapping at the strings. */
    if (argument_buffer->stage == ARGUMENT_BUFFER_TO_MAP_CODE &&
        is_still_held(argument_buffer, tid))
        return make_call(
            call, ASC_NR_mmap,
            (uint64_t[6]){0, ASC_PAGE_SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, CODE_OFFSET});
    if (argument_buffer->stage == ARGUMENT_BUFFER_TO_CLOSE)
        return make_call(call, ASC_NR_close, (uint64_t[6]){fd});
    argument_buffer->stage = ARGUMENT_BUFFER_FAILED;
    return false;
}

/* A filter's answer can also be zero, or the call's number. */
static bool is_address(int64_t result) {
    return result >= ASC_PAGE_SIZE;
}

/* The buffer works without the trampoline, whose code a security module may refuse to map. */
static enum argument_buffer_stage stage_after(struct argument_buffer *argument_buffer, int tid,
                                              int64_t result) {
    switch (argument_buffer->stage) {
    case ARGUMENT_BUFFER_TO_CREATE:
        argument_buffer->fd = (int)result;
        return result < 0                    ? ARGUMENT_BUFFER_FAILED
               : adopt(argument_buffer, tid) ? ARGUMENT_BUFFER_TO_MAP
                                             : ARGUMENT_BUFFER_TO_CLOSE;
    case ARGUMENT_BUFFER_TO_MAP:
        argument_buffer->is_mapped = result == ASC_ARGUMENT_BUFFER_START;
        return argument_buffer->is_mapped && argument_buffer->holds_trampoline
                   ? ARGUMENT_BUFFER_TO_MAP_RECORDS
                   : ARGUMENT_BUFFER_TO_CLOSE;
    case ARGUMENT_BUFFER_TO_MAP_RECORDS:
        argument_buffer->records = (uint64_t)result;
        return is_address(result) ? ARGUMENT_BUFFER_TO_MAP_CODE : ARGUMENT_BUFFER_TO_CLOSE;
    case ARGUMENT_BUFFER_TO_MAP_CODE:
        argument_buffer->code = is_address(result) ? (uint64_t)result : 0;
        return ARGUMENT_BUFFER_TO_CLOSE;
    default:
        return argument_buffer->is_mapped ? ARGUMENT_BUFFER_READY : ARGUMENT_BUFFER_FAILED;
    }
}

void argument_buffer_take_result(struct argument_buffer *argument_buffer, int tid, int64_t result) {
    argument_buffer->stage = stage_after(argument_buffer, tid, result);
}

void argument_buffer_free(struct argument_buffer *argument_buffer) {
    if (argument_buffer && argument_buffer->bytes)
        munmap(argument_buffer->bytes, FILE_SIZE);
    free(argument_buffer);
}

bool slot_reserve(struct slot *slot, struct argument_buffer *argument_buffer, size_t size) {
    size_t units = size / ARGUMENT_BUFFER_UNIT + 1;
    for (size_t end = 0, run = 0; end < ASC_COUNT(argument_buffer->taken);) {
        run = argument_buffer->taken[end++] ? 0 : run + 1;
        if (run == units) {
            memset(argument_buffer->taken + end - units, true, units);
            *slot = (struct slot){.argument_buffer = argument_buffer,
                                  .start = (end - units) * ARGUMENT_BUFFER_UNIT,
                                  .size = units * ARGUMENT_BUFFER_UNIT};
            return true;
        }
    }
    return false;
}

uint64_t slot_put(struct slot *slot, const void *bytes, size_t size) {
    size_t offset = slot->start + slot->used;
    if (size > slot->size - slot->used)
        abort();
    memcpy(slot->argument_buffer->bytes + offset, bytes, size);
    slot->used += (size + 7) / 8 * 8;
    return ASC_ARGUMENT_BUFFER_START + offset;
}

/* Returns where the tracer has the slot's record, or NULL if the slot has none. */
static struct trampoline_record *record_of(const struct slot *slot) {
    const struct argument_buffer *argument_buffer = slot->argument_buffer;
    size_t index = slot->start / ARGUMENT_BUFFER_UNIT;
    return argument_buffer->code && index < RECORD_COUNT
               ? (struct trampoline_record *)(argument_buffer->bytes + RECORDS_OFFSET) + index
               : NULL;
}

bool slot_put_record(struct slot *slot, const struct trampoline_record *record,
                     struct trampoline *trampoline) {
    if (!record_of(slot))
        return false;
    *record_of(slot) = *record;
    trampoline->code = slot->argument_buffer->code;
    trampoline->record =
        slot->argument_buffer->records + slot->start / ARGUMENT_BUFFER_UNIT * sizeof *record;
    return true;
}

void slot_release(struct slot *slot) {
    if (slot->argument_buffer) {
        /* The slot is wiped, since a fork with less privilege can read the argument buffer too. */
        memset(slot->argument_buffer->bytes + slot->start, 0, slot->used);
        if (record_of(slot))
            memset(record_of(slot), 0, sizeof *record_of(slot));
        memset(slot->argument_buffer->taken + slot->start / ARGUMENT_BUFFER_UNIT, false,
               slot->size / ARGUMENT_BUFFER_UNIT);
    }
    slot->argument_buffer = NULL;
}
