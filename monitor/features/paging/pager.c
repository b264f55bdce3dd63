#include "pager.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>

#include "base/message.h"
#include "base/userfault.h"
#include "resident_set.h"

/* Waking an idle core takes longer than a fault does, so in a burst of them we stay awake. */
#define POLL_NANOSECONDS 1000000
/* On a busy core, a sleeper is woken at once, and one who has yielded waits for a time slice. */
#define FAULTS_AFTER_LOST_CORE 256

struct pager {
    struct residence residence;
    uint64_t bias;
    int events;
    bool has_started;
    struct known_space {
        uint64_t name;
        int faults;
    } * spaces;
    struct fault *waiting; /* oldest first */
    size_t space_count, waiting_count, waiting_capacity;
    uint64_t last_fault;
    unsigned faults_until_polling;
    struct failure failure;
};

static bool listen_to(const struct pager *pager, int source) {
    return epoll_ctl(pager->events, EPOLL_CTL_ADD, source,
                     &(struct epoll_event){EPOLLIN, {.fd = source}}) == 0;
}

static bool watch_space(struct pager *pager, int faults, struct failure *failure) {
    struct plaintext *plain = pager->residence.plain;
    if (!userfault_enable(faults) || !listen_to(pager, faults))
        return fail(failure, USERFAULT_REFUSED);
    FOR_EACH_RUN (run, &plain->source)
        if (run->kind != ASC_RUN_DATA &&
            !userfault_watch(faults, pager->bias + run->address, run->size))
            return fail(failure, USERFAULT_REFUSED);
    /* Besides the early code, a constructor's mlockall may have filled the rest with zeros. */
    FOR_EACH_RUN (run, &plain->source)
        if (run->kind != ASC_RUN_DATA && !pager->has_started &&
            !plaintext_remove(plain, run->address, run->size, failure))
            return false;
    return pager->has_started = true;
}

static void adopt(struct pager *pager, uint64_t name, int faults) {
    struct failure failure = {""};
    pager->spaces = resize(pager->spaces, pager->space_count + 1, sizeof *pager->spaces);
    pager->spaces[pager->space_count++] = (struct known_space){name, faults};
    watch_space(pager, faults, &failure);
    message_send(ASC_CHANNEL_FD, &failure, sizeof failure, -1, 0);
}

static void forget(struct pager *pager, struct known_space *space) {
    size_t kept = 0;
    for (size_t i = 0; i < pager->waiting_count; i++)
        if (pager->waiting[i].space != space->faults)
            pager->waiting[kept++] = pager->waiting[i];
    pager->waiting_count = kept;
    /* The tracer may still have its own descriptor. */
    epoll_ctl(pager->events, EPOLL_CTL_DEL, space->faults, NULL);
    close(space->faults);
    *space = pager->spaces[--pager->space_count];
}

/* False once the tracer has hung up. */
static bool hear_tracer(struct pager *pager) {
    struct space_notice notice;
    int faults;
    if (message_receive(ASC_CHANNEL_FD, &notice, sizeof notice, &faults) != sizeof notice)
        return false;
    for (size_t i = 0; i < pager->space_count; i++)
        if (pager->spaces[i].name == notice.space)
            return forget(pager, &pager->spaces[i]), true;
    adopt(pager, notice.space, faults);
    return true;
}

static void hear_fault(struct pager *pager, int space) {
    const struct ciphertext *text = &pager->residence.plain->source;
    struct uffd_msg message;
    if (read(space, &message, sizeof message) != sizeof message)
        return;
    uint64_t page = message.arg.pagefault.address - pager->bias;
    if (message.event != UFFD_EVENT_PAGEFAULT || page - text->start >= text->size)
        return;
    pager->last_fault = monotonic_nanoseconds();
    pager->faults_until_polling -= pager->faults_until_polling > 0;
    if (pager->waiting_count == pager->waiting_capacity)
        pager->waiting =
            resize(pager->waiting, pager->waiting_capacity += 64, sizeof(struct fault));
    pager->waiting[pager->waiting_count++] =
        (struct fault){space, message.arg.pagefault.feat.ptid, page};
}

static bool serve_waiting(struct pager *pager) {
    size_t kept = 0;
    for (const struct fault *at = pager->waiting; at < pager->waiting + pager->waiting_count;
         at++) {
        enum service service = residence_serve(&pager->residence, at, kept == 0, &pager->failure);
        if (service == FAILED)
            return false;
        if (service == SERVED)
            userfault_wake(at->space, pager->bias + at->page);
        else
            pager->waiting[kept++] = *at;
    }
    pager->waiting_count = kept;
    return true;
}

static int wait_for_events(struct pager *pager, struct epoll_event *ready, int capacity) {
    uint64_t start = monotonic_nanoseconds();
    if (pager->faults_until_polling || start - pager->last_fault > POLL_NANOSECONDS) {
        const struct timespec turn = {.tv_nsec = TURN_NANOSECONDS};
        if (pager->waiting_count)
            ppoll(&(struct pollfd){pager->events, POLLIN, 0}, 1, &turn, NULL);
        return epoll_wait(pager->events, ready, capacity, pager->waiting_count ? 0 : -1);
    }
    int count = epoll_wait(pager->events, ready, capacity, 0);
    if (count == 0 && sched_yield() == 0 && monotonic_nanoseconds() - start > POLL_NANOSECONDS)
        pager->faults_until_polling = FAULTS_AFTER_LOST_CORE;
    return count;
}

int pager_serve(struct plaintext *plain, uint64_t bias) {
    struct pager pager = {.bias = bias, .events = epoll_create1(EPOLL_CLOEXEC)};
    residence_begin(&pager.residence, plain);
    bool is_well = listen_to(&pager, ASC_CHANNEL_FD) ||
                   fail(&pager.failure, "the pager can't wait for faults: %m; allow epoll");
    for (; is_well; is_well = serve_waiting(&pager)) {
        struct epoll_event ready[16];
        int count = wait_for_events(&pager, ready, ASC_COUNT(ready));
        for (const struct epoll_event *event = ready; event < ready + count; event++)
            if (event->data.fd != ASC_CHANNEL_FD)
                hear_fault(&pager, event->data.fd);
            else if (!hear_tracer(&pager))
                return EXIT_SUCCESS;
    }
    message_send(ASC_CHANNEL_FD, &pager.failure, sizeof pager.failure, -1, 0);
    return EXIT_FAILURE;
}
