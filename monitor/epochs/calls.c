#include "calls.h"

#include <asm/prctl.h>
#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "abi_x86_64.h"
#include "checks/descriptors.h"
#include "clones.h"
#include "processor.h"
#include "replay/outputs.h"
#include "replay/types.h"

/* An epoch ends once its script has the first size, and no call adds more than the second. */
#define FULL_SCRIPT (AREA_SIZE / 8)
#define LARGEST_OUTPUT (AREA_SIZE / 4)
#define LAST_MERE_HINT 25 /* MADV_COLLAPSE */
#define DONTNEED_LOCKED 24

static const char second_thread[] =
    "it would have a second thread, and a replay follows only one; have the program use one "
    "thread, or take out `check: secret` and `check: taint`";
static const char shared_memory[] =
    "it would have shared memory to write to, which a replay can't repeat; have the program do "
    "without, or take out `check: secret` and `check: taint`";

bool opens_shared_memory(int tid, const struct asc_call *call) {
    uint64_t start = call->arguments[0], size = call->arguments[1];
    SCOPED(mappings_free) struct mappings mappings = {0};
    if (call->arguments[2] & PROT_WRITE && !mappings_read_all(&mappings, tid))
        return true;
    for (const struct mapping *each = mappings.items; each < mappings.items + mappings.count;
         each++)
        if (each->shared && start < each->end &&
            (each->start <= start || each->start - start < size))
            return true;
    return false;
}

const char *obstacle_in(int tid, const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case ASC_NR_clone:
        return (arguments[0] & (CLONE_VM | CLONE_VFORK)) == CLONE_VM ||
                       arguments[0] & (CLONE_THREAD | CLONE_FILES | CLONE_FS)
                   ? second_thread
                   : NULL;
    case ASC_NR_mmap:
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

/* A library's constructor has run before admission. */
const char *obstacle_at_start(const struct task *task) {
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, task->tid);
    for (size_t i = 0; i < mappings.count; i++)
        if (mappings.items[i].shared && mappings.items[i].writable)
            return shared_memory;
    return task->group->members->next_member ? second_thread : NULL;
}

int withheld_with(const struct asc_call *call) {
    int advice = call->number == ASC_NR_madvise ? (int)call->arguments[2] : MADV_NORMAL;
    if (advice == MADV_FREE || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK)
        return EINVAL;
    return signature_of(call->number)->role == WITHHELD ? ENOSYS : 0;
}

bool discards(uint64_t advice) {
    return (int)advice == MADV_DONTNEED || (int)advice == DONTNEED_LOCKED;
}

static bool is_repeatable(const struct transcript *transcript) {
    const uint64_t *arguments = transcript->call.arguments;
    switch (transcript->call.number) {
    case ASC_NR_mmap:
        return (arguments[3] & (MAP_TYPE | MAP_ANONYMOUS | MAP_HUGETLB)) ==
               (MAP_PRIVATE | MAP_ANONYMOUS);
    case ASC_NR_madvise:
        return (uint32_t)arguments[2] <= LAST_MERE_HINT && (int)arguments[2] != MADV_REMOVE;
    case ASC_NR_arch_prctl:
        return arguments[0] == ARCH_SET_FS || arguments[0] == ARCH_SET_GS;
    case ASC_NR_clone:
        return !(arguments[0] & (CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | CLONE_PIDFD));
    case ASC_NR_prlimit64:
        return !arguments[2]; /* a clone has the limits that it was forked with */
    case ASC_NR_brk:
    case ASC_NR_mprotect:
    case ASC_NR_mremap:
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
    enum role role = signature_of(transcript->call.number)->role;
    uint64_t capacity = 0;
    for (size_t i = 0; i < transcript->outlet_count; i++)
        capacity += transcript->outlets[i].capacity + sizeof(struct step);
    return role != UNKNOWN && role != PRIVATE && transcript->unknown_request < 0 &&
           capacity <= LARGEST_OUTPUT;
}

static bool has_room(struct course *course, size_t size) {
    course->is_script_full |= course->epoch->script_size + course->script.size + size > FULL_SCRIPT;
    return !course->is_script_full;
}

/* So that no output is let through on the word of a clone that would have sent other bytes. */
static void expect(struct transcript *transcript, uint64_t address, const void *bytes,
                   size_t size) {
    struct course *course = (struct course *)transcript;
    if (course->epoch && has_room(course, size))
        script_add(&course->script,
                   (struct step){STEP_EXPECT, .byte_count = (uint32_t)size, .address = address},
                   bytes);
}

bool note_call(struct course *course, const struct asc_call *call) {
    struct transcript *transcript = &course->transcript;
    transcript->on_input = expect;
    if (course->epoch)
        has_room(course, 0);
    /* It goes on with the call that a stop has interrupted. */
    if (call->number != ASC_NR_restart_syscall)
        transcribe(transcript, course->task->tid, 0, call);
    return call->architecture == ASC_NATIVE_ARCHITECTURE && is_repeatable(transcript);
}

static void receive(struct course *course, uint64_t address, uint64_t size, bool is_input) {
    struct step step = {STEP_RECEIVE, is_input, course->is_replayed ? (uint32_t)size : 0, address,
                        size};
    if (address && size)
        script_add_memory(&course->script, step, course->task->tid);
}

static void note_outlets(struct course *course, int64_t result, bool is_own) {
    const struct transcript *transcript = &course->transcript;
    int tid = course->task->tid;
    uint64_t left = 0;
    for (size_t i = 0; i < transcript->outlet_count; i++) {
        const struct outlet *outlet = &transcript->outlets[i];
        size_t size = output_size(outlet, tid, result, &left);
        receive(course, outlet->address, size, outlet->is_stream && is_own);
        /* Some calls write even when they fail. */
        if (!size && course->is_replayed && outlet->amount == ALL_OF_IT && outlet->capacity)
            script_add_memory(&course->script,
                              (struct step){STEP_RECEIVE, .byte_count = (uint32_t)outlet->capacity,
                                            .address = outlet->address},
                              tid);
    }
}

static void note_mapped_file(struct course *course, uint64_t address, bool is_own) {
    const uint64_t *arguments = course->transcript.call.arguments;
    struct sighting file;
    receive(course, address, arguments[1], false);
    if (is_own && !(arguments[3] & MAP_ANONYMOUS) &&
        descriptor_sight(course->task->tid, (int)arguments[4], &file) && file.size > arguments[5]) {
        uint64_t size = file.size - arguments[5];
        receive(course, address, size < arguments[1] ? size : arguments[1], true);
    }
}

static bool changes_memory(const struct asc_call *call, int64_t result) {
    switch (call->number) {
    case ASC_NR_brk:
    case ASC_NR_mmap:
    case ASC_NR_mremap:
    case ASC_NR_munmap:
        return result >= 0;
    case ASC_NR_madvise:
    case ASC_NR_mprotect: /* These work up to a gap in their range. */
        return (call->number == ASC_NR_mprotect || discards(call->arguments[2])) &&
               (result == 0 || result == -ENOMEM);
    default:
        return false;
    }
}

/* The table has no types for these, since a follower in tandem makes the calls itself. */
static void note_former_state(struct course *course) {
    const struct asc_call *call = &course->transcript.call;
    if (call->number == ASC_NR_rt_sigaction)
        receive(course, call->arguments[2], 4 * sizeof(uint64_t), false);
    else if (call->number == ASC_NR_rt_sigprocmask)
        receive(course, call->arguments[2], sizeof(uint64_t), false);
    else if (call->number == ASC_NR_sigaltstack)
        receive(course, call->arguments[1], sizeof(stack_t), false);
}

void note_result(struct course *course, int64_t result) {
    const struct asc_call *call = &course->transcript.call;
    bool is_own = !is_in(course->replay->loader, call->site - 1);
    note_outlets(course, result, is_own);
    if (result == 0)
        note_former_state(course);
    if (course->is_replayed && changes_memory(call, result)) {
        struct repetition repetition = {call->number, .result = (uint64_t)result};
        memcpy(repetition.arguments, call->arguments, sizeof repetition.arguments);
        script_add(&course->script, (struct step){STEP_REPEAT, .byte_count = sizeof repetition},
                   &repetition);
    } else if (call->number == ASC_NR_mmap && result >= 0) {
        note_mapped_file(course, (uint64_t)result, is_own);
    }
}
