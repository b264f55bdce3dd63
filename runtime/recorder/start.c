/* Sets the recorder up. This happens before admission, while no filter restricts the calls. */
#include "recorder.h"
#include "support/ancestors.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <linux/auxvec.h>
#include <linux/fcntl.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <linux/random.h>
#include <linux/resource.h>

/* The recorder gets a random address in this area, far from programs and libraries. */
#define RANDOM_AREA 0x200000000000ull
#define RANDOM_AREA_SIZE 0x300000000000ull

/* Returns whether rdfsbase is allowed. The auxiliary vector follows the environment. */
static bool has_thread_ids(char **environment) {
    while (*environment++) {
    }
    for (const uint64_t *entry = (const uint64_t *)environment; entry[0] != AT_NULL; entry += 2)
        if (entry[0] == AT_HWCAP2)
            return entry[1] & HWCAP2_FSGSBASE;
    return false;
}

/*
 * Creates the file of access logs for a worker. On failure it returns -1, and the program runs
 * without a worker.
 */
static long create_log_file(struct asc_assignment *assignment) {
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_FSIZE, &limit);
    size_t log_size = asc_access_log_size(assignment->capacity);
    size_t room = limit.rlim_cur / (log_size + sizeof(struct asc_log_index));
    assignment->log_count = room < ASC_MAX_ACCESS_LOGS ? (uint32_t)room : ASC_MAX_ACCESS_LOGS;
    if (!room)
        return -1;

    long file = SYSCALL(memfd_create, "asc-traces", MFD_CLOEXEC);
    /* Each mapping keeps this lock alive, so the worker gets it once the last process has gone. */
    if (SYSCALL(flock, file, LOCK_SH) < 0 ||
        SYSCALL(ftruncate, file, sizeof(struct asc_log_index) + assignment->log_count * log_size) <
            0 ||
        SYSCALL(write, file, assignment, sizeof *assignment) < 0) {
        close_untracked(file);
        return -1;
    }
    return file;
}

/* Returns the file. If the worker fails to start, closes the file and returns -1. */
static long start_worker(long file, const char *path, char **environment) {
    uint64_t mask = set_signal_mask(~0ull);
    struct verifier worker;
    char is_ready = false;
    spawn_verifier(&worker, path, "work", environment, file);
    SYSCALL(read, worker.channel, &is_ready, sizeof is_ready);
    close_untracked(worker.channel);
    if (worker.intermediate > 0 && is_ready)
        leave_verifier(&worker);
    else if (worker.intermediate > 0)
        reap_verifier(&worker);
    if (!is_ready)
        close_untracked(file);
    set_signal_mask(mask);
    return is_ready ? file : -1;
}

static void require(long result) {
    if (result < 0)
        refuse("", "can't map the memory in which protected variables are recorded", result,
               "raise `ulimit -v`, and let a service use mmap, madvise and mprotect");
}

static struct recorder *map_recorder(uint32_t capacity, long file, size_t size) {
    uint64_t random = 0;
    SYSCALL(getrandom, &random, sizeof random, GRND_NONBLOCK);
    long start = SYSCALL(mmap, RANDOM_AREA + random % RANDOM_AREA_SIZE / 4096 * 4096, size,
                         PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    require(start);
    struct recorder *recorder = (struct recorder *)start;
    require(SYSCALL(madvise, &recorder->log_state, ASC_PAGE_SIZE, MADV_WIPEONFORK));
    if (file >= 0)
        require(SYSCALL(mmap, &recorder->shared_index,
                        sizeof recorder->shared_index + asc_access_log_size(capacity),
                        PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file));
    recorder->shared_index.owners[0] = (int32_t)SYSCALL(getpid);
    recorder->self = recorder;
    recorder->capacity = capacity;
    recorder->has_worker = file >= 0;
    recorder->log_state = LOG_IS_OWN;
    recorder->snapshot.words = (void *)((char *)&recorder->log + asc_access_log_size(capacity));
    return recorder;
}

/*
 * The program is trusted until admission, so its variables now hold the right values. Recording a
 * first load makes each value known. Unlike a plain copy, that is safe against stores by a thread
 * that a constructor has started.
 */
static void load_variable(const struct asc_variable *variable) {
    uintptr_t first = (uintptr_t)from_preamble(variable->address);
    const struct asc_access load = {
        .first = variable->address, .extent = variable->size, .size = 8, .op = ASC_MEMORY_OP_LOAD};
    volatile uint32_t mark;
    for (uintptr_t word = first & ~7ul; word < first + variable->size; word += 8)
        record(word, &load, &mark);
}

/*
 * Keeps the recorder's address only in the base of gs. That fails if the program uses gs, or if a
 * constructor has started a thread, which would not get the new base.
 */
static bool hide_in_gs(struct recorder *recorder, const struct asc_recording *recording) {
    struct stat threads;
    uint64_t base = 0;
    SYSCALL(arch_prctl, ARCH_GET_GS, &base);
    return !recording->uses_spare_segment && !base &&
           SYSCALL(stat, "/proc/self/task", &threads) == 0 && threads.st_nlink == 2 + 1 &&
           SYSCALL(arch_prctl, ARCH_SET_GS, recorder) == 0;
}

static void switch_on(struct recorder *recorder, size_t size, char **environment) {
    long key = has_protection_keys() ? SYSCALL(pkey_alloc, 0, PKEY_DISABLE_ACCESS) : -1;
    recorder->key = key < 0 ? -1 : (int)key;
    require(SYSCALL(mprotect, &settings, ASC_PAGE_SIZE, PROT_READ | PROT_WRITE));
    settings.key_bits = key < 0 ? 0 : bits_of_key(recorder->key);
    settings.exposed = key < 0 && hide_in_gs(recorder, own_recording()) ? NULL : recorder;
    require(protect_with_key(recorder, recorder, size) ? 0 : -ENOMEM);
    ASC_PUBLISH(settings.is_on, true);
    ASC_PUBLISH(settings.has_thread_ids, has_thread_ids(environment));
    require(SYSCALL(mprotect, &settings, ASC_PAGE_SIZE, PROT_READ));
}

static __attribute__((noinline)) long set_up(const char *verifier, char **environment) {
    const struct asc_recording *recording = own_recording();
    redirect_libraries(recording);
    struct asc_assignment assignment = {.version = ASC_FORMAT_VERSION,
                                        .capacity = recording->capacity};
    long answer = SYSCALL(prctl, ASC_RECORDING, ASC_ASKS_FOR_WORKER);
    long file = answer == ASC_RECORDING || are_helpers_barred() ? -1 : create_log_file(&assignment);
    /*
     * This program's own tracer is about to start a pool for its checks, which also checks the
     * logs.
     */
    bool shares_pool = own_header()->check_count && answer != ASC_ADMIT;
    if (file >= 0 && !shares_pool)
        file = start_worker(file, verifier, environment);

    size_t size = offsetof(struct recorder, log) + asc_access_log_size(recording->capacity) +
                  recording->capacity * sizeof(struct asc_word);
    struct recorder *recorder = map_recorder(recording->capacity, file, size);
    recorder->log_count = assignment.log_count;
    if (file >= 0 && !shares_pool)
        close_untracked(file);
    const struct asc_variable *variables = from_preamble(recording->variables);
    for (uint32_t i = 0; i < recording->variable_count; i++)
        if (variables[i].points_to)
            asc_access_log_remember(&recorder->log, recorder->capacity,
                                    (uintptr_t)from_preamble(variables[i].address),
                                    (uintptr_t)from_preamble(variables[i].points_to), ~0ull);
    switch_on(recorder, size, environment);

    for (uint32_t i = 0; i < recording->variable_count; i++)
        if (!variables[i].points_to)
            load_variable(&variables[i]);
    /* This first snapshot serves a fork that no hook sees. */
    struct recorder_scope scope = enter_recorder();
    check_log(recorder, true);
    leave_recorder(scope);
    return shares_pool ? file : -1;
}

long start_recording(const char *verifier, char **environment) {
    long access_logs = set_up(verifier, environment);
    wipe_stack(ASC_PAGE_SIZE);
    return access_logs;
}

void show_log_to_tracer(void) {
    struct recorder_scope scope = enter_recorder();
    scope.recorder->is_traced = true;
    SYSCALL(prctl, ASC_RECORDING, ASC_ACCESS_LOG_IS_AT, &scope.recorder->log,
            from_preamble(own_recording()->held_hook), recorder_site);
    leave_recorder(scope);
}
