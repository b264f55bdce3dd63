/* Detaches a helper from the program that spawned it, and limits its capabilities. */
#include "daemonize.h"

#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

void drop_capabilities_except(uint32_t capabilities) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0}, kept[2] = {0};
    syscall(SYS_capget, &header, held);
    kept[0].permitted = kept[0].effective = held[0].permitted & capabilities;
    /* A service's filter may forbid capset, and most services have nothing to drop. */
    if ((held[0].permitted & ~capabilities || held[1].permitted) &&
        syscall(SYS_capset, &header, kept) < 0)
        _exit(EXIT_FAILURE);
}

bool set_effective_capabilities(uint64_t capabilities) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2] = {0};
    syscall(SYS_capget, &header, sets);
    sets[0].effective = sets[0].permitted & (uint32_t)capabilities;
    sets[1].effective = sets[1].permitted & (uint32_t)(capabilities >> 32);
    return syscall(SYS_capset, &header, sets) == 0;
}

/* Signals need nothing here: the runtime blocked them all, and they stay blocked. */
void daemonize(void) {
    setsid();
    (void)!chdir("/");
    umask(0022);
    signal(SIGCHLD, SIG_DFL);
    raise_limits();
}

/* The program's limits were not meant for a process that serves its whole tree. */
void raise_limits(void) {
    static const unsigned limits[] = {RLIMIT_NOFILE, RLIMIT_CPU, RLIMIT_FSIZE};
    for (size_t i = 0; i < ASC_COUNT(limits); i++) {
        struct rlimit limit;
        if (setrlimit(limits[i],
                      &(struct rlimit){.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY}) < 0 &&
            getrlimit(limits[i], &limit) == 0)
            setrlimit(limits[i],
                      &(struct rlimit){.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max});
    }
}
