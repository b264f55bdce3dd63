/* Runs the worker threads, and the main thread that feeds them jobs. */
#include "workers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>

#include "access_logs.h"
#include "base/daemonize.h"
#include "base/message.h"
#include "confine.h"
#include "queue.h"
#include "scanner_process.h"

/*
 * A worker polls for longer than a busy thread takes to fill a buffer, so that the thread never has
 * to wake it.
 */
#define POLL_NANOSECONDS 100000
#define SWEEP_NANOSECONDS 1000000000
#define STACK_SIZE (128 << 10)
/* This caps the default, since each worker has a copy of each check and signatures are large. */
#define MAX_DEFAULT_WORKERS 16

struct worker {
    struct scanner_process scanner_processes[ASC_MAX_CHECKS];
};

static struct worker workers[ASC_MAX_WORKERS];
static uint32_t *is_asleep = &(uint32_t){false};
static pthread_barrier_t are_running;
static uint32_t core_count;

static void tell_tracer(const struct verdict *verdict) {
    if (!message_send(ASC_CHANNEL_FD, verdict, sizeof *verdict, -1, 0) || verdict->answer == BROKEN)
        _exit(EXIT_FAILURE);
}

static void wake_a_worker(void) {
    __atomic_store_n(is_asleep, false, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, is_asleep, FUTEX_WAKE, 1);
}

static bool do_a_job(struct worker *worker) {
    struct job job;
    SCOPED_FD file = queue_take(&job);
    if (file < 0)
        return false;
    if (!queue_is_empty())
        wake_a_worker();
    struct verdict verdict = {.number = job.number, .answer = PASSED};
    for (uint32_t left = job.checks; left && verdict.answer == PASSED; left &= left - 1) {
        verdict.check = (uint32_t)__builtin_ctz(left);
        verdict.answer =
            scanner_process_ask(&worker->scanner_processes[verdict.check], &job, file, &verdict);
    }
    tell_tracer(&verdict);
    return true;
}

static void sleep_until_needed(void) {
    __atomic_store_n(is_asleep, true, __ATOMIC_SEQ_CST);
    if (!access_logs_check_full_buffers() && queue_is_empty())
        syscall(SYS_futex, is_asleep, FUTEX_WAIT, true,
                &(struct timespec){.tv_sec = SWEEP_NANOSECONDS / 1000000000});
    ASC_PUBLISH(*is_asleep, false);
}

static void *work(void *worker) {
    pthread_barrier_wait(&are_running);
    for (uint64_t last_buffer = 0, last_sweep = 0, polls_until = 0;;) {
        uint64_t now = monotonic_nanoseconds();
        if (worker == workers && now - last_sweep >= SWEEP_NANOSECONDS) {
            access_logs_free_orphaned();
            last_sweep = now;
        }
        bool had_buffers = access_logs_check_full_buffers();
        if (had_buffers) {
            /* Polling is only worth a core while buffers come in quick succession. */
            bool is_worth_it = core_count > 1 && now - last_buffer < 4 * POLL_NANOSECONDS;
            polls_until = is_worth_it ? now + POLL_NANOSECONDS : 0;
            last_buffer = now;
        }
        if (do_a_job(worker) || had_buffers)
            continue;
        if (now > polls_until)
            sleep_until_needed();
        else /* The program may be on the other thread of this core. */
            for (int i = 0; i < 64; i++)
                __builtin_ia32_pause();
    }
    return NULL;
}

static uint32_t count_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (uint32_t)CPU_COUNT(&cores)
                                                           : MAX_DEFAULT_WORKERS;
}

uint32_t workers_wanted(const struct asc_header *header) {
    uint32_t cores = count_cores();
    return header->worker_count          ? header->worker_count
           : cores < MAX_DEFAULT_WORKERS ? cores
                                         : MAX_DEFAULT_WORKERS;
}

static bool start_workers(uint32_t count, int access_logs, bool has_checks) {
    if (access_logs >= 0 && !(is_asleep = access_logs_adopt(access_logs)))
        return false;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_barrier_init(&are_running, NULL, count + 1);
    for (uint32_t i = 0; i < count; i++)
        if ((errno = pthread_create(&(pthread_t){0}, &attributes, work, &workers[i])))
            return false;
    pthread_barrier_wait(&are_running);
    return confine_workers(has_checks);
}

/* An access log is checked in order, so without scans one worker is enough. */
int workers_main(void) {
    /* The file is opened again, since the inherited descriptor holds the program's lock. */
    int access_logs = open(proc_fd_path(PROC_SELF, ASC_ACCESS_LOGS_FD).path, O_RDWR);
    close(ASC_ACCESS_LOGS_FD);
    daemonize();
    core_count = count_cores();
    if (access_logs < 0 || !drop_privileges(geteuid(), getegid()) ||
        !start_workers(1, access_logs, false) || write(ASC_CHANNEL_FD, &(char){true}, 1) != 1)
        _exit(EXIT_FAILURE);
    close(ASC_CHANNEL_FD);
    /* The lock becomes free once the tree's last process has gone. */
    TEMP_FAILURE_RETRY(flock(access_logs, LOCK_EX));
    _exit(EXIT_SUCCESS);
}

/*
 * All scanner processes start now. Later, a speculating program could have changed what they load.
 */
static void start_checks(const struct sealed *sealed, uint32_t worker_count,
                         struct verdict *verdict) {
    uint32_t check_count = sealed->table.header->check_count;
    for (struct worker *worker = workers; worker < workers + worker_count; worker++)
        for (uint32_t i = 0; i < check_count; i++)
            if (asc_scans_files(&sealed->table.checks[i]))
                scanner_process_spawn(&worker->scanner_processes[i], sealed, i);
    for (struct worker *worker = workers; worker < workers + worker_count; worker++)
        for (verdict->check = 0; verdict->check < check_count; verdict->check++)
            if (asc_scans_files(&sealed->table.checks[verdict->check]) &&
                (verdict->answer = scanner_process_await_greeting(
                     &worker->scanner_processes[verdict->check], verdict)) != PASSED)
                tell_tracer(verdict);
}

/* Moves the two descriptors to their fixed numbers, and returns that of the access logs. */
static int close_all_but(int channel, int access_logs) {
    int spare = fcntl(access_logs, F_DUPFD, ASC_ACCESS_LOGS_FD + 1);
    dup2(channel, ASC_CHANNEL_FD);
    close(ASC_ACCESS_LOGS_FD);
    access_logs = dup3(spare, ASC_ACCESS_LOGS_FD, O_CLOEXEC);
    closefrom(ASC_ACCESS_LOGS_FD + 1);
    return access_logs;
}

_Noreturn void workers_serve(const struct sealed *sealed, int channel, int access_logs) {
    const struct asc_header *header = sealed->table.header;
    access_logs = close_all_but(channel, access_logs);
    prctl(PR_SET_NAME, "asc-workers");
    core_count = count_cores();
    uint32_t count = workers_wanted(header);
    struct verdict verdict = {.answer = PASSED};
    start_checks(sealed, count, &verdict);
    verdict.check = 0;
    if (!drop_privileges(header->worker_user, header->worker_group) ||
        !start_workers(count, access_logs, true)) {
        verdict.answer = BROKEN;
        snprintf(verdict.finding, sizeof verdict.finding, "can't start %u workers: %m", count);
    }
    tell_tracer(&verdict);

    static struct job job;
    for (int file; message_receive(ASC_CHANNEL_FD, &job, sizeof job, &file) > 0 && file >= 0 &&
                   queue_put(&job, file);)
        wake_a_worker();
    _exit(EXIT_SUCCESS);
}
