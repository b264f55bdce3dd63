#include "worker.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "abi_x86_64.h"
#include "linger.h"
#include "trace.h"

/* Longer than a busy thread takes to fill a buffer, so that it never has to wake us. */
#define POLL_NANOSECONDS 100000
#define SWEEP_NANOSECONDS 1000000000

static struct asc_assignment assignment;
static struct asc_roster *roster;
static int file;
static pthread_barrier_t is_running;

static off_t offset_of(uint32_t index) {
    return (off_t)(sizeof *roster + index * asc_trace_size(assignment.capacity));
}

static void *map(off_t offset, size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

/* A trace that we can't map or lock is one that its own process will check. */
static void check(uint32_t index) {
    static struct asc_trace *traces[ASC_MAX_TRACES];
    if (!traces[index])
        traces[index] = map(offset_of(index), asc_trace_size(assignment.capacity));
    struct asc_trace *trace = traces[index];
    if (!trace || !ASC_SWAP(trace->lock, ASC_UNLOCKED, ASC_LOCKED))
        return;
    asc_trace_check(trace, assignment.capacity);
    if (__atomic_exchange_n(&trace->lock, ASC_UNLOCKED, __ATOMIC_SEQ_CST) != ASC_LOCKED)
        syscall(SYS_futex, &trace->lock, FUTEX_WAKE, INT32_MAX);
}

static bool check_full_buffers(void) {
    bool has_worked = false;
    for (uint32_t i = 0; i < ASC_COUNT(roster->full); i++) {
        uint64_t full = ASC_READ(roster->full[i]) ? __sync_fetch_and_and(&roster->full[i], 0) : 0;
        for (; full; full &= full - 1, has_worked = true) {
            uint32_t index = 64 * i + (uint32_t)__builtin_ctzll(full);
            if (index < assignment.trace_count)
                check(index);
        }
    }
    return has_worked;
}

static void free_traces_of_the_dead(void) {
    for (uint32_t i = 0; i < assignment.trace_count; i++) {
        int32_t owner = ASC_READ(roster->owners[i]);
        if (owner > 0 && kill(owner, 0) < 0 && errno == ESRCH &&
            fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(i),
                      (off_t)asc_trace_size(assignment.capacity)) == 0)
            ASC_PUBLISH(roster->owners[i], 0);
    }
}

static void sleep_until_needed(void) {
    __atomic_store_n(&roster->is_asleep, true, __ATOMIC_SEQ_CST);
    if (!check_full_buffers())
        syscall(SYS_futex, &roster->is_asleep, FUTEX_WAIT, true,
                &(struct timespec){SWEEP_NANOSECONDS / 1000000000, 0});
    ASC_PUBLISH(roster->is_asleep, false);
}

static _Noreturn void work(bool has_spare_core) {
    for (uint64_t last_work = 0, last_sweep = 0, polls_until = 0;;) {
        uint64_t now = monotonic_nanoseconds();
        if (check_full_buffers()) {
            /* Polling is only worth a core while buffers come in quick succession. */
            polls_until = has_spare_core && now - last_work < 4 * POLL_NANOSECONDS
                              ? now + POLL_NANOSECONDS
                              : 0;
            last_work = now;
        } else if (now > polls_until) {
            sleep_until_needed();
        } else {
            /* The program may be on the other thread of this core. */
            for (int i = 0; i < 64; i++)
                __builtin_ia32_pause();
        }
        if (now - last_sweep >= SWEEP_NANOSECONDS) {
            free_traces_of_the_dead();
            last_sweep = now;
        }
    }
}

static void *exit_after_last_process(void *unused) {
    (void)unused;
    pthread_barrier_wait(&is_running);
    while (flock(file, LOCK_EX) < 0 && errno == EINTR) {
    }
    _exit(EXIT_SUCCESS);
}

/* However we end, the kernel then marks the roster. */
static bool register_death(void) {
    static struct robust_list_head head;
    static struct robust_list entry = {&head.list};
    head = (struct robust_list_head){{&entry}, (char *)&roster->worker - (char *)&entry, NULL};
    roster->worker = (uint32_t)gettid();
    return syscall(SYS_set_robust_list, &head, sizeof head) == 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0)
#define WHEN(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

/* We read what an attacker may write, and can do next to nothing. */
static bool confine(void) {
    /* clang-format off */
    static struct sock_filter filter[] = {
        LOAD(arch), UNLESS(ASC_NATIVE_ARCHITECTURE), KILL,
        LOAD(nr),
        WHEN(SYS_futex), ALLOW, WHEN(SYS_clock_gettime), ALLOW, WHEN(SYS_restart_syscall), ALLOW,
        WHEN(SYS_mmap), ALLOW, WHEN(SYS_fallocate), ALLOW, WHEN(SYS_flock), ALLOW,
        WHEN(SYS_write), ALLOW, WHEN(SYS_close), ALLOW, WHEN(SYS_exit_group), ALLOW,
        UNLESS(SYS_kill), KILL, LOAD(args[1]), WHEN(0), ALLOW, KILL,
    };
    /* clang-format on */
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &(struct sock_fprog){ASC_COUNT(filter), filter}) == 0;
}

int worker_main(void) {
    if (read(ASC_CHANNEL_FD, &assignment, sizeof assignment) != sizeof assignment ||
        assignment.version != ASC_FORMAT_VERSION || assignment.trace_count > ASC_MAX_TRACES)
        return EXIT_FAILURE;
    /* Opened anew, since the descriptor that we were given holds the program's lock. */
    _Static_assert(ASC_TRACES_FD == 1, "the path names it");
    file = open("/proc/self/fd/1", O_RDWR);
    close(ASC_TRACES_FD);
    prepare_to_linger();
    keep_only(0);
    cpu_set_t cores = {0};
    sched_getaffinity(0, sizeof cores, &cores);
    pthread_t watcher;
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || !(roster = map(0, sizeof *roster)) || !register_death() ||
        pthread_barrier_init(&is_running, NULL, 2) != 0 ||
        pthread_create(&watcher, NULL, exit_after_last_process, NULL) != 0)
        return EXIT_FAILURE;
    pthread_barrier_wait(&is_running);
    if (!confine() || write(ASC_CHANNEL_FD, &(char){true}, 1) != 1)
        _exit(EXIT_FAILURE);
    close(ASC_CHANNEL_FD);
    work(CPU_COUNT(&cores) > 1);
}
