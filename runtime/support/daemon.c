/* Talks to ascd. Its socket lies in the store, so it is as trustworthy as the verifier. */
#include "runtime.h"

#include <linux/capability.h>
#include <linux/fcntl.h>
#include <linux/time_types.h>
#include <linux/un.h>

#include <asm/socket.h>

#include "core/text.h"

static struct sockaddr_un address_of_daemon(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct asc_text text = ASC_TEXT(address.sun_path);
    asc_put(&text, preamble.store);
    asc_put(&text, "/" ASC_SOCKET_NAME);
    return text.length < text.capacity ? address : (struct sockaddr_un){0};
}

bool has_daemon(void) {
    struct sockaddr_un address = address_of_daemon();
    struct stat status;
    return SYSCALL(lstat, address.sun_path, &status) == 0;
}

void give_up_key(enum asc_standing standing) {
    SYSCALL(prctl, ASC_GIVE_UP_KEY, standing);
}

bool is_under_kernel_rules(void) {
    return SYSCALL(prctl, ASC_STANDING, ASC_HAS_KERNEL_RULES) == -ASC_BOUND;
}

static bool is_administrator(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0};
    SYSCALL(capget, &header, held);
    return held[0].effective & 1u << CAP_SYS_ADMIN;
}

/*
 * On a socket with a timeout, the kernel doesn't restart a call after a stop or a signal handler.
 */
#define RETRY_ON_EINTR(call)                                                                       \
    ({                                                                                             \
        long result_;                                                                              \
        while ((result_ = (call)) == -EINTR) {                                                     \
        }                                                                                          \
        result_;                                                                                   \
    })

long ask_daemon(struct daemon *daemon, struct asc_request request, void *reply, size_t size) {
    const struct sockaddr_un address = address_of_daemon();
    const struct __kernel_old_timeval timeout = {.tv_sec = ASC_DAEMON_TIMEOUT};
    long channel = daemon->channel = SYSCALL(socket, AF_UNIX, SOCK_SEQPACKET | O_CLOEXEC, 0);
    SYSCALL(setsockopt, channel, SOL_SOCKET, SO_SNDTIMEO_OLD, &timeout, sizeof timeout);
    SYSCALL(setsockopt, channel, SOL_SOCKET, SO_RCVTIMEO_OLD, &timeout, sizeof timeout);
    if (RETRY_ON_EINTR(SYSCALL(connect, channel, &address, sizeof address)) < 0 ||
        RETRY_ON_EINTR(SYSCALL(read, channel, &request.ticket, sizeof request.ticket)) !=
            sizeof request.ticket)
        return 0;
    if (!is_administrator())
        give_up_new_privileges();
    daemon->ticket = request.ticket;
    SYSCALL(sendto, channel, &request, sizeof request, MSG_NOSIGNAL);
    return RETRY_ON_EINTR(SYSCALL(read, channel, reply, size));
}

void close_untracked(long fd) {
    if (!own_header()->move_count || SYSCALL(close_range, fd, fd, 0) < 0)
        SYSCALL(close, fd);
}

void leave_daemon(const struct daemon *daemon) {
    long result = daemon->ticket ? SYSCALL(prctl, ASC_REDEEM, daemon->ticket) : -ASC_BOUND;
    if (result == -ENOSPC)
        refuse("", "the kernel verifier has no room for another process", 0,
               "end some hardened programs, or raise ascd's --capacity");
    if (result == -E2BIG)
        refuse("", "too many of its ancestors have path, address or state rules already", 0,
               "start it from outside their process tree");
    if (result != -ASC_BOUND)
        refuse("", "the kernel verifier didn't take ascd's ticket", result,
               "try again, or run `asc status`");
    if (daemon->channel >= 0)
        close_untracked(daemon->channel);
}
