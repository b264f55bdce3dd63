/*
 * Times page faults with a miniature pager: a second process that polls a userfaultfd and fills a
 * memory file.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/common.h"
#include "base/json.h"
#include "cipher.h"
#include "measure.h"
#include "stopwatch.h"

#define PAGES 64
#define CODE_SIZE (PAGES * SAMPLE_PAGE_SIZE)
#define RESIDENT_PAGES 8
#define RETURN_INSTRUCTION 0xc3

static unsigned char *code;

/* A failure is a result too, which `asc model` explains, so the exit status is zero. */
static void require(bool has_worked, const char *call) {
    if (has_worked)
        return;
    int error = errno;
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_string(&json, "failed", call);
    json_signed(&json, "errno", error);
    json_end_object(&json);
    exit(EXIT_SUCCESS);
}

static unsigned char *map(int file, int protection, int sharing) {
    void *start = mmap(NULL, CODE_SIZE, protection, sharing, file, 0);
    require(start != MAP_FAILED, "mmap");
    return start;
}

static int watch(const unsigned char *start) {
    int faults = (int)syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_MISSING_SHMEM};
    struct uffdio_register range = {.range = {.start = (uintptr_t)start, .len = CODE_SIZE},
                                    .mode = UFFDIO_REGISTER_MODE_MISSING};
    require(faults >= 0 && ioctl(faults, UFFDIO_API, &api) == 0 &&
                ioctl(faults, UFFDIO_REGISTER, &range) == 0,
            "userfaultfd");
    return faults;
}

static uint64_t next_fault(int events, int faults) {
    struct uffd_msg message;
    while (epoll_wait(events, &(struct epoll_event){0}, 1, 0) < 1 ||
           read(faults, &message, sizeof message) != sizeof message)
        sched_yield();
    return message.arg.pagefault.address - (uintptr_t)code;
}

static void evict(int file, uint64_t offset) {
    int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    require(fallocate(file, punch, (off_t)offset, SAMPLE_PAGE_SIZE) == 0, "fallocate");
}

static _Noreturn void serve(int file, int faults) {
    static unsigned char plain[SAMPLE_PAGE_SIZE];
    unsigned char *view = map(file, PROT_READ | PROT_WRITE, MAP_SHARED);
    int copier = watch(view), events = epoll_create1(0), ciphertext = memfd_create("sealed", 0);
    require(epoll_ctl(events, EPOLL_CTL_ADD, faults, &(struct epoll_event){.events = EPOLLIN}) == 0,
            "epoll");
    require(write(ciphertext, plain, sizeof plain) == sizeof plain, "memfd_create");
    /*
     * Locked pages cost more to add and to drop. If the limit forbids locking, the estimate is just
     * low.
     */
    mlock2(view, CODE_SIZE, MLOCK_ONFAULT);
    uint64_t resident[RESIDENT_PAGES];
    for (uint64_t turn = 0;; turn++) {
        uint64_t offset = next_fault(events, faults);
        if (turn >= RESIDENT_PAGES)
            evict(file, resident[turn % RESIDENT_PAGES]);
        resident[turn % RESIDENT_PAGES] = offset;
        /*
         * This read is here only for its cost: the real pager reads each page from the program's
         * file.
         */
        require(read_exactly(ciphertext, plain, sizeof plain, 0), "pread");
        decrypt_sample_page(plain);
        struct uffdio_copy copy = {.dst = (uintptr_t)view + offset,
                                   .src = (uintptr_t)plain,
                                   .len = SAMPLE_PAGE_SIZE,
                                   .mode = UFFDIO_COPY_MODE_DONTWAKE};
        /* A thread that has been interrupted reports its fault twice. */
        require(ioctl(copier, UFFDIO_COPY, &copy) == 0 || errno == EEXIST, "UFFDIO_COPY");
        explicit_bzero(plain, sizeof plain);
        ioctl(faults, UFFDIO_WAKE,
              &(struct uffdio_range){.start = (uintptr_t)code + offset, .len = sizeof plain});
    }
}

static void call_absent_pages(unsigned steps) {
    static size_t page;
    while (steps--)
        ((void (*)(void))(code + page++ % PAGES * SAMPLE_PAGE_SIZE))();
}

/*
 * Without its pager, this process would wait for ever. The pager has already printed its failure.
 */
static void exit_with_pager(int signal) {
    (void)signal;
    _exit(EXIT_SUCCESS);
}

void measure_fault(void) {
    encrypt_sample_page((unsigned char[SAMPLE_PAGE_SIZE]){RETURN_INSTRUCTION});
    int file = memfd_create("asc-simulator", 0);
    require(file >= 0 && ftruncate(file, CODE_SIZE) == 0, "memfd_create");
    code = map(file, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    int faults = watch(code);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = exit_with_pager, .sa_flags = SA_NOCLDSTOP},
              NULL);
    int parent = getpid(), pager = fork();
    require(pager >= 0, "fork");
    if (pager == 0) {
        require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent, "prctl");
        serve(file, faults);
    }
    double nanoseconds = time_per_step(call_absent_pages, 256);
    signal(SIGCHLD, SIG_DFL);
    kill(pager, SIGKILL);
    waitpid(pager, NULL, 0);
    struct json json = {.stream = stdout};
    json_begin_object(&json, NULL);
    json_double(&json, "fault", nanoseconds);
    json_end_object(&json);
}
