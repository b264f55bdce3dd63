/* Works out the rest of an interrupted transfer or wait, so that restart.c can continue it. */
#include "continuation.h"

#include <errno.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>

#include "base/process.h"
#include "core/abi_x86_64.h"
#include "tracee.h"

#define SECOND 1000000000ull
#define MILLISECOND 1000000ull
/* The kernel moves no more than this in one call. */
#define LONGEST_TRANSFER 0x7ffff000

static bool socket_option(int tid, uint64_t fd, int name, void *value, socklen_t size) {
    SCOPED_FD process = process_open(tid);
    SCOPED_FD socket = process_borrow(process, (int)fd);
    return getsockopt(socket, SOL_SOCKET, name, value, &size) == 0;
}

/* Finds the first byte that is left in a vector of buffers. */
static bool rest_of_vector(int tid, uint64_t vector, uint64_t count, uint64_t done,
                           struct iovec *rest) {
    for (uint64_t i = 0; i < count && i < IOV_MAX; i++, done -= rest->iov_len) {
        if (!tracee_read_memory(tid, vector + i * sizeof *rest, rest, sizeof *rest))
            return false;
        if (done < rest->iov_len) {
            rest->iov_base = (char *)rest->iov_base + done;
            rest->iov_len -= done;
            return true;
        }
    }
    return false;
}

/* A datagram may be shorter than its buffer, and a peek would see the same bytes again. */
static bool waits_for_all(int tid, uint64_t fd, uint64_t flags) {
    int type = 0;
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
           socket_option(tid, fd, SO_TYPE, &type, sizeof type) && type == SOCK_STREAM;
}

bool rest_of_transfer(int tid, struct asc_call *call, uint64_t done) {
    uint64_t *a = call->arguments;
    struct iovec rest = {.iov_base = (void *)(a[1] + done), .iov_len = a[2] - done};
    struct msghdr message;
    bool remains = false;
    switch (call->number) {
    case ASC_NR_write:
    case ASC_NR_sendto:
        remains = done < a[2];
        break;
    case ASC_NR_recvfrom:
        remains = done < a[2] && waits_for_all(tid, a[0], a[3]);
        break;
    case ASC_NR_writev:
        remains = rest_of_vector(tid, a[1], a[2], done, &rest);
        call->number = ASC_NR_write;
        break;
    case ASC_NR_sendmsg:
        /* The message's ancillary data went with the first byte. */
        remains = tracee_read_memory(tid, a[1], &message, sizeof message) &&
                  rest_of_vector(tid, (uint64_t)message.msg_iov, message.msg_iovlen, done, &rest);
        call->number = ASC_NR_sendto;
        a[3] = a[2];
        break;
    }
    a[1] = (uint64_t)rest.iov_base;
    a[2] = rest.iov_len;
    a[4] = a[5] = 0;
    return remains && done < LONGEST_TRANSFER;
}

/* The calls that signal(7) lists as never restarted, with how each says that time is up. */
static const struct wait {
    uint32_t number;
    enum { MILLISECONDS, TIMESPEC, SOCKET_OPTION } form;
    int place; /* This is an argument's position, or the option's name. */
    int expired;
} waits[] = {
    {.number = ASC_NR_epoll_wait, .form = MILLISECONDS, .place = 3},
    {.number = ASC_NR_epoll_pwait, .form = MILLISECONDS, .place = 3},
    {.number = ASC_NR_epoll_pwait2, .form = TIMESPEC, .place = 3},
    {.number = ASC_NR_io_getevents, .form = TIMESPEC, .place = 4},
    {.number = ASC_NR_rt_sigtimedwait, .form = TIMESPEC, .place = 2, .expired = -EAGAIN},
    {.number = ASC_NR_semtimedop, .form = TIMESPEC, .place = 3, .expired = -EAGAIN},
    {.number = ASC_NR_read, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_readv, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_recvfrom, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_recvmsg, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_accept, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_accept4, .form = SOCKET_OPTION, .place = SO_RCVTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_write, .form = SOCKET_OPTION, .place = SO_SNDTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_writev, .form = SOCKET_OPTION, .place = SO_SNDTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_sendto, .form = SOCKET_OPTION, .place = SO_SNDTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_sendmsg, .form = SOCKET_OPTION, .place = SO_SNDTIMEO, .expired = -EAGAIN},
    {.number = ASC_NR_connect,
     .form = SOCKET_OPTION,
     .place = SO_SNDTIMEO,
     .expired = -EINPROGRESS},
};

static const struct wait *wait_of(const struct asc_call *call) {
    for (size_t i = 0; i < ASC_COUNT(waits); i++)
        if (waits[i].number == call->number)
            return &waits[i];
    return NULL;
}

static uint64_t nanoseconds(struct timespec time) {
    return time.tv_sec > UINT32_MAX ? 0 : (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* Returns the call's timeout in nanoseconds, or zero if it has none. */
static uint64_t timeout_of(int tid, const struct wait *wait, const struct asc_call *call) {
    struct timespec time = {0};
    struct timeval option = {0};
    switch (wait->form) {
    case MILLISECONDS:
        return (int32_t)call->arguments[wait->place] < 0
                   ? 0
                   : (uint32_t)call->arguments[wait->place] * MILLISECOND;
    case TIMESPEC:
        tracee_read_memory(tid, call->arguments[wait->place], &time, sizeof time);
        break;
    case SOCKET_OPTION:
        socket_option(tid, call->arguments[0], wait->place, &option, sizeof option);
        TIMEVAL_TO_TIMESPEC(&option, &time);
    }
    return nanoseconds(time);
}

uint64_t deadline_of(int tid, const struct asc_call *call) {
    const struct wait *wait = wait_of(call);
    uint64_t timeout = wait ? timeout_of(tid, wait, call) : 0;
    return timeout ? monotonic_nanoseconds() + timeout : 0;
}

bool rest_of_wait(struct asc_call *call, uint64_t deadline, int64_t *expired) {
    if (!deadline)
        return true;
    const struct wait *wait = wait_of(call);
    uint64_t time = monotonic_nanoseconds();
    if (wait->form == MILLISECONDS && time < deadline)
        call->arguments[wait->place] = (deadline - time + MILLISECOND - 1) / MILLISECOND;
    *expired = wait->expired;
    return time < deadline;
}
