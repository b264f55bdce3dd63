/* Maps the access logs that a tree's processes share, and checks the buffers that they fill. */
#include "access_logs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/common.h"

/* This is a private copy, since the program can write to the shared index. */
static struct asc_assignment assignment;
static struct asc_log_index *shared_index;
static int file;

static off_t offset_of(uint32_t index) {
    return (off_t)(sizeof *shared_index + index * asc_access_log_size(assignment.capacity));
}

static void *map(off_t offset, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Registers a robust futex, so that the kernel marks the shared index however this thread ends. */
static bool register_death(void) {
    static struct robust_list_head head;
    static struct robust_list entry = {.next = &head.list};
    head = (struct robust_list_head){
        .list.next = &entry, .futex_offset = (char *)&shared_index->worker - (char *)&entry};
    shared_index->worker = (uint32_t)gettid();
    return syscall(SYS_set_robust_list, &head, sizeof head) == 0;
}

uint32_t *access_logs_adopt(int access_logs) {
    file = access_logs;
    if (!(shared_index = map(0, sizeof *shared_index)))
        return NULL;
    assignment = shared_index->assignment;
    bool is_known =
        assignment.version == ASC_FORMAT_VERSION && assignment.log_count <= ASC_MAX_ACCESS_LOGS;
    return is_known && register_death() ? &shared_index->is_asleep : NULL;
}

/* If a worker can't map or lock an access log, the log's own process will check it. */
static void check(uint32_t index) {
    static struct asc_access_log *access_logs[ASC_MAX_ACCESS_LOGS];
    /* Two workers may both map the same log, which only wastes address space. */
    struct asc_access_log *access_log = ASC_READ(access_logs[index]);
    if (!access_log)
        ASC_PUBLISH(access_logs[index],
                    access_log = map(offset_of(index), asc_access_log_size(assignment.capacity)));
    if (!access_log || !ASC_SWAP(access_log->lock, ASC_UNLOCKED, ASC_LOCKED))
        return;
    asc_access_log_check(access_log, assignment.capacity);
    if (asc_access_log_unlock(access_log))
        syscall(SYS_futex, &access_log->lock, FUTEX_WAKE, INT32_MAX);
}

bool access_logs_check_full_buffers(void) {
    bool has_worked = false;
    for (uint32_t i = 0; shared_index && i < ASC_COUNT(shared_index->full); i++) {
        uint64_t full =
            ASC_READ(shared_index->full[i]) ? __sync_fetch_and_and(&shared_index->full[i], 0) : 0;
        for (; full; full &= full - 1, has_worked = true) {
            uint32_t index = 64 * i + (uint32_t)__builtin_ctzll(full);
            if (index < assignment.log_count)
                check(index);
        }
    }
    return has_worked;
}

void access_logs_free_orphaned(void) {
    for (uint32_t i = 0; i < assignment.log_count; i++) {
        int32_t owner = ASC_READ(shared_index->owners[i]);
        if (owner > 0 && kill(owner, 0) < 0 && errno == ESRCH &&
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(i),
                      (off_t)asc_access_log_size(assignment.capacity)) == 0)
            ASC_PUBLISH(shared_index->owners[i], 0);
    }
}
