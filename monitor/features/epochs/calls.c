/* Lists the system calls that a clone can't replay, and those that it has to repeat. */
#include "calls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "base/descriptors.h"
#include "core/abi_x86_64.h"
#include "core/interception.h"
#include "inputs.h"
#include "shared/capture/types.h"

#define LARGEST_OUTPUT (AREA_SIZE / 4)
#define LAST_KNOWN_ADVICE 25 /* MADV_COLLAPSE */
#define DONTNEED_LOCKED 24

#define LARGEST_MAPPED_INPUT (1 << 30)
#define OR_DO_WITHOUT                                                                              \
    "; have the program do without, or take out `check: secret` and `check: taint`"

static const char second_thread[] =
    "it would have a second thread, and a replay follows only one" OR_DO_WITHOUT;
static const char shared_memory[] =
    "it would have shared memory to write to, which a replay can't repeat" OR_DO_WITHOUT;
static const char pid_namespace[] =
    "its clones would be born into another PID namespace" OR_DO_WITHOUT;

static bool is_shared(const struct asc_mapping *mapping) {
    return mapping->shared;
}

static bool is_of_a_file(const struct asc_mapping *mapping) {
    return mapping->inode;
}

static bool is_unlike_the_heap(const struct asc_mapping *mapping) {
    return mapping->inode || !mapping->readable || !mapping->writable || mapping->executable;
}

/*
 * Returns whether any mapping in the range of the call's first two arguments matches. If the
 * mappings can't be read, it assumes so.
 */
static bool touches(int tid, const struct asc_call *call,
                    bool (*matches)(const struct asc_mapping *)) {
    uint64_t start = call->arguments[0], size = call->arguments[1];
    SCOPED(mappings_free) struct mappings mappings;
    if (!mappings_read_all(&mappings, tid))
        return true;
    FOR_EACH_IN_ARRAY (each, &mappings)
        if (start < each->end && (each->start <= start || each->start - start < size) &&
            matches(each))
            return true;
    return false;
}

bool opens_shared_memory(int tid, const struct asc_call *call) {
    return call->arguments[2] & PROT_WRITE && touches(tid, call, is_shared);
}

static bool is_pid_namespace(int tid, int fd) {
    char target[PATH_MAX];
    return read_link(AT_FDCWD, proc_fd_path(tid, fd).path, target) == 0 &&
           starts_with(target, "pid:");
}

const char *obstacle_in(const struct epoch_state *epoch_state, const struct asc_call *call) {
    int tid = epoch_state->task->tid;
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case ASC_NR_clone:
        return (arguments[0] & (CLONE_VM | CLONE_VFORK)) == CLONE_VM ||
                       arguments[0] & (CLONE_THREAD | CLONE_FILES | CLONE_FS)
                   ? second_thread
                   : NULL;
    case ASC_NR_unshare:
        return arguments[0] & CLONE_NEWPID ? pid_namespace : NULL;
    case ASC_NR_setns:
        return arguments[1] & CLONE_NEWPID || is_pid_namespace(tid, (int)arguments[0])
                   ? pid_namespace
                   : NULL;
    case ASC_NR_io_submit:
        return "the kernel would fill its memory between calls, which a replay can't "
               "repeat" OR_DO_WITHOUT;
    case ASC_NR_mmap:
        if (epoch_state->map >= 0 && size_of_mapped_input(epoch_state, call) > LARGEST_MAPPED_INPUT)
            return "it would map more than 1 GiB of a file, and the taint takes as much "
                   "memory" OR_DO_WITHOUT;
        return arguments[3] & MAP_SHARED && arguments[2] & PROT_WRITE ? shared_memory : NULL;
    case ASC_NR_shmat:
        return arguments[2] & SHM_RDONLY ? NULL : shared_memory;
    case ASC_NR_mprotect:
    case ASC_NR_pkey_mprotect:
        return opens_shared_memory(tid, call) ? shared_memory : NULL;
    default:
        return NULL;
    }
}

const char *obstacle_at_start(const struct task *task) {
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, task->tid);
    FOR_EACH_IN_ARRAY (each, &mappings)
        if (each->shared && each->writable)
            return shared_memory;
    return task_has_siblings(task) ? second_thread : NULL;
}

int withheld_errno(const struct asc_call *call) {
    int advice = call->number == ASC_NR_madvise ? (int)call->arguments[2] : MADV_NORMAL;
    if (advice == MADV_FREE || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK)
        return EINVAL;
    return signature_of(call->number)->role == WITHHELD ? ENOSYS : 0;
}

bool may_wait(const struct asc_call *call) {
    uint32_t number = call->number;
    return signature_of(number)->role == ANSWERED &&
           (asc_is_harmless(number) || asc_reads(number) || number == ASC_NR_accept ||
            number == ASC_NR_accept4);
}

bool discards_pages(uint64_t advice) {
    return (int)advice == MADV_DONTNEED || (int)advice == DONTNEED_LOCKED;
}

static bool is_repeatable(int tid, const struct captured_call *captured) {
    const uint64_t *arguments = captured->call.arguments;
    switch (captured->call.number) {
    case ASC_NR_mmap:
        return (arguments[3] & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB)) ==
               (MAP_PRIVATE | MAP_ANONYMOUS);
    case ASC_NR_madvise:
        return (uint32_t)arguments[2] <= LAST_KNOWN_ADVICE && (int)arguments[2] != MADV_REMOVE;
    case ASC_NR_arch_prctl:
        return arguments[0] == ARCH_SET_FS || arguments[0] == ARCH_SET_GS;
    case ASC_NR_clone:
        return !(arguments[0] & (CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | CLONE_PIDFD));
    case ASC_NR_prlimit64:
        return !arguments[2]; /* A clone keeps the limits that it was forked with. */
    case ASC_NR_mremap:
        return !touches(tid, &captured->call, is_unlike_the_heap);
    case ASC_NR_brk:
    case ASC_NR_mprotect:
    case ASC_NR_set_robust_list:
        return true;
    case ASC_NR_setrlimit:
    case ASC_NR_vfork:
    case ASC_NR_execve:
    case ASC_NR_execveat:
    case ASC_NR_exit:
    case ASC_NR_exit_group:
        return false;
    default:
        break;
    }
    enum role role = signature_of(captured->call.number)->role;
    uint64_t capacity = 0;
    FOR_EACH_IN_ARRAY (output, &captured->outputs)
        capacity += output->capacity + sizeof(struct step);
    return role != UNKNOWN && role != PRIVATE && captured->unknown_request < 0 &&
           capacity <= LARGEST_OUTPUT;
}

/*
 * Makes the clone compare the bytes that a call reads. Otherwise a clone that would have sent other
 * bytes could approve the program's output.
 */
static void expect(struct captured_call *captured, uint64_t address, const void *bytes,
                   size_t size) {
    struct epoch_state *epoch_state = (struct epoch_state *)captured;
    if (epoch_state->epoch && epoch_state_has_room(epoch_state, size))
        script_add(
            &epoch_state->script,
            (struct step){.kind = STEP_EXPECT, .byte_count = (uint32_t)size, .address = address},
            bytes);
}

bool note_call(struct epoch_state *epoch_state, const struct asc_call *call) {
    struct captured_call *captured = &epoch_state->captured;
    captured->on_input = expect;
    /* restart_syscall continues an interrupted call, which has been captured already. */
    if (call->number != ASC_NR_restart_syscall)
        capture_call(captured, epoch_state->task->tid, 0, call);
    return call->architecture == ASC_NATIVE_ARCHITECTURE &&
           is_repeatable(epoch_state->task->tid, captured);
}

static bool changes_memory(const struct asc_call *call, int64_t result) {
    switch (call->number) {
    case ASC_NR_brk:
    case ASC_NR_mmap:
    case ASC_NR_mremap:
    case ASC_NR_munmap:
        return result >= 0;
    case ASC_NR_madvise:
    case ASC_NR_mprotect:
        /* Even with ENOMEM, these two have acted up to the gap in their range. */
        return (call->number == ASC_NR_mprotect || discards_pages(call->arguments[2])) &&
               (result == 0 || result == -ENOMEM);
    default:
        return false;
    }
}

void note_result(struct epoch_state *epoch_state, int64_t result) {
    const struct asc_call *call = &epoch_state->captured.call;
    note_received(epoch_state, result);
    if (changes_memory(call, result) &&
        (epoch_state->is_replayed || call->number == ASC_NR_mremap)) {
        struct repetition repetition = {.number = call->number,
                                        .result = (uint64_t)result,
                                        .is_made = !epoch_state->is_replayed};
        repetition.keeps_taint =
            call->number == ASC_NR_madvise && touches(epoch_state->task->tid, call, is_of_a_file);
        memcpy(repetition.arguments, call->arguments, sizeof repetition.arguments);
        script_add(&epoch_state->script,
                   (struct step){.kind = STEP_REPEAT, .byte_count = sizeof repetition},
                   &repetition);
    }
    if (!epoch_state->is_replayed && result >= 0 &&
        (call->number == ASC_NR_mmap || call->number == ASC_NR_mremap))
        note_mapped(epoch_state, (uint64_t)result);
}
