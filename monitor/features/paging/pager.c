/* The pager's event loop, which serves the page faults of all of a program's address spaces. */
#include "pager.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>

#include "base/array.h"
#include "base/message.h"
#include "base/userfault.h"
#include "resident_set.h"

/*
 * Waking an idle core takes longer than a fault does, so the pager polls for this long after each.
 */
#define POLL_NANOSECONDS 1000000
/*
 * On a busy core, a sleeping process is woken at once, but one that has yielded waits for a time
 * slice. So after the pager has lost its core, it stops polling for this many faults.
 */
#define FAULTS_AFTER_LOST_CORE 256

struct known_space {
    uint64_t name; /* as the tracer's notices give it */
    int faults;    /* the userfaultfd */
};

struct pager {
    struct resident_set resident_set;
    uint64_t bias;
    int events; /* the epoll descriptor */
    bool has_started;
    ARRAY(struct known_space) spaces;
    ARRAY(struct fault) waiting; /* oldest first */
    uint64_t last_fault;
    unsigned faults_until_polling;
    struct failure failure;
};

static bool listen_to(const struct pager *pager, int source) {
    return epoll_ctl(pager->events, EPOLL_CTL_ADD, source,
                     &(struct epoll_event){.events = EPOLLIN, .data.fd = source}) == 0;
}

static bool watch_space(struct pager *pager, int faults, struct failure *failure) {
    struct plaintext *plain = pager->resident_set.plain;
    if (!userfault_enable(faults) || !listen_to(pager, faults))
        return fail(failure, USERFAULT_REFUSED);
    FOR_EACH_RUN (run, &plain->source)
        if (run->kind != ASC_RUN_DATA &&
            !userfault_register(faults, pager->bias + run->address, run->size))
            return fail(failure, USERFAULT_REFUSED);
    /*
     * At the start, every code page is evicted. The early code is present, and a constructor's
     * mlockall may have filled the other pages with zeros.
     */
    FOR_EACH_RUN (run, &plain->source)
        if (run->kind != ASC_RUN_DATA && !pager->has_started &&
            !plaintext_remove(plain, run->address, run->size, failure))
            return false;
    pager->has_started = true;
    return true;
}

static void add_space(struct pager *pager, uint64_t name, int faults) {
    struct failure failure = {.message = ""};
    ARRAY_APPEND(&pager->spaces, (struct known_space){.name = name, .faults = faults});
    watch_space(pager, faults, &failure);
    message_send(ASC_CHANNEL_FD, &failure, sizeof failure, -1, 0);
}

static void remove_space(struct pager *pager, size_t index) {
    int faults = pager->spaces.items[index].faults;
    size_t kept = 0;
    FOR_EACH_IN_ARRAY (fault, &pager->waiting)
        if (fault->space != faults)
            pager->waiting.items[kept++] = *fault;
    pager->waiting.count = kept;
    /*
     * Closing alone would leave it in the epoll set, since the tracer may still have a duplicate.
     */
    epoll_ctl(pager->events, EPOLL_CTL_DEL, faults, NULL);
    close(faults);
    ARRAY_REMOVE(&pager->spaces, index);
}

/* Returns false once the tracer has closed the socket. */
static bool receive_notice(struct pager *pager) {
    struct space_notice notice;
    int faults;
    if (message_receive(ASC_CHANNEL_FD, &notice, sizeof notice, &faults) != sizeof notice)
        return false;
    for (size_t i = 0; i < pager->spaces.count; i++)
        if (pager->spaces.items[i].name == notice.space) {
            remove_space(pager, i);
            return true;
        }
    add_space(pager, notice.space, faults);
    return true;
}

static void receive_fault(struct pager *pager, int space) {
    const struct ciphertext *text = &pager->resident_set.plain->source;
    struct uffd_msg message;
    if (read(space, &message, sizeof message) != sizeof message)
        return;
    uint64_t page = message.arg.pagefault.address - pager->bias;
    if (message.event != UFFD_EVENT_PAGEFAULT || page - text->start >= text->size)
        return;
    pager->last_fault = monotonic_nanoseconds();
    pager->faults_until_polling -= pager->faults_until_polling > 0;
    ARRAY_APPEND(
        &pager->waiting,
        (struct fault){.space = space, .thread = message.arg.pagefault.feat.ptid, .page = page});
}

static bool serve_waiting(struct pager *pager) {
    size_t kept = 0;
    FOR_EACH_IN_ARRAY (at, &pager->waiting) {
        enum fault_result result =
            resident_set_serve(&pager->resident_set, at, kept == 0, &pager->failure);
        if (result == FAILED)
            return false;
        if (result == SERVED)
            userfault_wake(at->space, pager->bias + at->page);
        else
            pager->waiting.items[kept++] = *at;
    }
    pager->waiting.count = kept;
    return true;
}

static int wait_for_events(struct pager *pager, struct epoll_event *ready, int capacity) {
    uint64_t start = monotonic_nanoseconds();
    if (pager->faults_until_polling || start - pager->last_fault > POLL_NANOSECONDS) {
        const struct timespec turn = {.tv_nsec = TURN_NANOSECONDS};
        if (pager->waiting.count)
            ppoll(&(struct pollfd){.fd = pager->events, .events = POLLIN}, 1, &turn, NULL);
        return epoll_wait(pager->events, ready, capacity, pager->waiting.count ? 0 : -1);
    }
    int count = epoll_wait(pager->events, ready, capacity, 0);
    if (count == 0 && sched_yield() == 0 && monotonic_nanoseconds() - start > POLL_NANOSECONDS)
        pager->faults_until_polling = FAULTS_AFTER_LOST_CORE;
    return count;
}

int pager_serve(struct plaintext *plain, uint64_t bias) {
    struct pager pager = {.bias = bias, .events = epoll_create1(EPOLL_CLOEXEC)};
    resident_set_init(&pager.resident_set, plain);
    bool is_working = listen_to(&pager, ASC_CHANNEL_FD) ||
                      fail(&pager.failure, "the pager can't wait for faults: %m; allow epoll");
    for (; is_working; is_working = serve_waiting(&pager)) {
        struct epoll_event ready[16];
        int count = wait_for_events(&pager, ready, ASC_COUNT(ready));
        for (const struct epoll_event *event = ready; event < ready + count; event++)
            if (event->data.fd != ASC_CHANNEL_FD)
                receive_fault(&pager, event->data.fd);
            else if (!receive_notice(&pager))
                return EXIT_SUCCESS;
    }
    message_send(ASC_CHANNEL_FD, &pager.failure, sizeof pager.failure, -1, 0);
    return EXIT_FAILURE;
}
