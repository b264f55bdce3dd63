/*
 * Makes calls in which all that the kernel ignores is junk, which differs with PATCHED. With an
 * argument, it makes one call in which the junk counts. Nothing is sent anywhere.
 */
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#ifdef PATCHED
#define JUNK 0x5a5a5a5a5a5a5a5a
#else
#define JUNK 0x2525252525252525
#endif
#define UPPER_JUNK (JUNK & ~0xffffffffL)
#define JUNK_FILLED(type, name)                                                                    \
    type name;                                                                                     \
    memset(&name, (char)JUNK, sizeof name)

/* The kernel must agree that the junk does no harm. */
#define CALL(name, ...)                                                                            \
    ({                                                                                             \
        long result = syscall(SYS_##name, __VA_ARGS__);                                            \
        CHECK(result >= 0);                                                                        \
        result;                                                                                    \
    })

static void files(void) {
    long fd = CALL(open, "/dev/null", O_RDWR, JUNK);
    CALL(openat, JUNK, "/dev/null", O_RDONLY, JUNK);
    CALL(newfstatat, JUNK, "/", &(struct stat){0}, 0);
    CALL(fcntl, UPPER_JUNK | fd, F_GETFL, JUNK);
    CALL(fcntl, fd, UPPER_JUNK | F_SETFD, JUNK | FD_CLOEXEC);
    CALL(ioctl, fd, UPPER_JUNK | FIOCLEX, JUNK);
#ifndef FOR_RELEASE
    CALL(writev, fd, &(struct iovec){"x", 1}, UPPER_JUNK | 1);
#endif
    CALL(umask, (JUNK & ~0777) | 022);
    CALL(mknod, "fifo", (JUNK & ~0xffff) | S_IFIFO | 0600, JUNK);
    CALL(chmod, "fifo", (JUNK & ~07777) | 0644);
    CALL(utimensat, AT_FDCWD, "fifo", (struct timespec[]){{JUNK, UTIME_NOW}, {JUNK, UTIME_OMIT}},
         0);
    CALL(listxattr, "fifo", JUNK, 0L);
    CALL(unlink, "fifo");
    CALL(mmap, 0L, 4096L, UPPER_JUNK | PROT_READ, MAP_SHARED | MAP_ANONYMOUS, JUNK,
         JUNK & 0xfffff000);
}

static void waits(void) {
    long set = JUNK & ~1L;
    CALL(select, 1, &set, NULL, NULL, &(struct timeval){0});
    CALL(poll, &(struct pollfd){-1, (short)JUNK, (short)JUNK}, 1, 0);
    CALL(poll, JUNK, 0, 0);
    CALL(epoll_create, JUNK);
    CALL(clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){0}, JUNK);
    CALL(futex, &set, FUTEX_WAKE_PRIVATE, 1, JUNK, JUNK, JUNK);
    if (fork() == 0)
        syscall(SYS_exit_group, JUNK & ~0xff);
    CALL(waitid, P_ALL, JUNK, &(siginfo_t){0}, WEXITED, NULL);
}

static void signals(void) {
    JUNK_FILLED(struct sigaction, action);
    JUNK_FILLED(struct sigevent, event);
    action.sa_handler = SIG_IGN, event.sigev_notify = SIGEV_NONE;
    CHECK(sigaction(SIGPIPE, &action, NULL) == 0);
    CALL(rt_sigprocmask, JUNK, NULL, &(long){0}, 8L);
    CALL(sigaltstack, &(stack_t){(void *)JUNK, SS_DISABLE, JUNK}, NULL);
    CALL(timer_create, CLOCK_MONOTONIC, &event, &(int){0});
}

static void attach_filter(int fd, unsigned verdict) {
    JUNK_FILLED(struct sock_fprog, program);
    program.len = 1, program.filter = &(struct sock_filter)BPF_STMT(BPF_RET, verdict);
    CALL(setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

static void sockets(void) {
    int ends[2];
    char byte;
    CALL(socketpair, AF_UNIX, SOCK_DGRAM, 0, ends);
    attach_filter(ends[0], 99);
    CALL(write, ends[1], "a", 1L), CALL(write, ends[1], "b", 1L);
    CALL(recvfrom, ends[0], &byte, 1L, 0, NULL, JUNK);
    struct iovec room = {&byte, 1};
    CALL(recvmsg, ends[0], &(struct msghdr){NULL, (socklen_t)JUNK, &room, 1, .msg_flags = JUNK}, 0);

    JUNK_FILLED(struct sockaddr_nl, link);
    link.nl_family = AF_NETLINK, link.nl_pid = link.nl_groups = 0;
    CALL(bind, CALL(socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE), &link, sizeof link);

    /* The host may have no IPv6 and no multicast, so these go to no socket. */
    JUNK_FILLED(struct sockaddr_storage, storage);
    *(struct sockaddr_in6 *)&storage =
        (struct sockaddr_in6){AF_INET6, .sin6_addr = in6addr_loopback};
    bind(-1, (void *)&storage, sizeof storage);
    sendmsg(-1, &(struct msghdr){&storage, sizeof storage, &room, 1}, 0);
    JUNK_FILLED(struct group_req, request);
    request.gr_interface = 1, request.gr_group = storage;
    setsockopt(-1, IPPROTO_IPV6, MCAST_JOIN_GROUP, &request, sizeof request);
}

static void identity(void) {
    JUNK_FILLED(
        struct { char text[32]; }, name);
    memcpy(name.text, "fifteen letters", 15), name.text[31] = '\0';
    CALL(prctl, PR_SET_NAME, name.text, JUNK, JUNK, JUNK);
    CALL(prctl, PR_GET_DUMPABLE, JUNK, JUNK, JUNK, JUNK);
    CALL(getgroups, 0, JUNK);

    /* The first version has one element, and what follows it must be left alone. */
    JUNK_FILLED(
        struct { struct __user_cap_data_struct data[2]; }, sets);
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_1};
    CALL(capget, &header, sets.data);
    CHECK(sets.data[1].effective == (uint32_t)JUNK);
    CALL(capset, &header, sets.data);
#ifndef FOR_RELEASE
    header.version = 0;
    CHECK(syscall(SYS_capget, &header, sets.data) < 0 && header.version);
#endif
}

static void differ(const char *call) {
    long set = JUNK & 1;
    if (strcmp(call, "open") == 0)
        syscall(SYS_open, "none/none", O_CREAT, JUNK);
    else if (strcmp(call, "openat") == 0)
        syscall(SYS_openat, JUNK, "none", O_RDONLY);
    else if (strcmp(call, "mknod") == 0)
        syscall(SYS_mknod, "none/none", S_IFCHR, JUNK);
    else if (strcmp(call, "mmap") == 0)
        syscall(SYS_mmap, 0L, 4096L, PROT_READ, MAP_SHARED, JUNK, 0L);
    else if (strcmp(call, "select") == 0)
        syscall(SYS_select, 1, &set, NULL, NULL, &(struct timeval){0});
    else if (strcmp(call, "poll") == 0)
        syscall(SYS_poll, &(struct pollfd){0, (short)JUNK}, 1, 0);
    else if (strcmp(call, "utimensat") == 0)
        syscall(SYS_utimensat, AT_FDCWD, "none", (struct timespec[2]){{JUNK}}, 0);
    else if (strcmp(call, "rt_sigaction") == 0)
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = exit, .sa_mask = {{JUNK}}}, NULL);
    else if (strcmp(call, "bind") == 0)
        bind(-1, (void *)&(struct sockaddr_in6){AF_INET6, .sin6_scope_id = (uint32_t)JUNK}, 28);
    else if (strcmp(call, "setsockopt") == 0)
        attach_filter(socket(AF_UNIX, SOCK_DGRAM, 0), (unsigned)JUNK);
    else if (strcmp(call, "setsockopt with a short value") == 0)
        setsockopt(-1, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){0}, set ? 16 : 8);
    else if (strcmp(call, "bind with a short address") == 0)
        bind(-1, (void *)&(struct sockaddr_storage){AF_PACKET}, set ? 20 : 12);
}

int main(int count, char **arguments) {
    if (count > 1)
        differ(arguments[1]);
    else
        files(), waits(), signals(), sockets(), identity();
    return puts("done") < 0;
}
