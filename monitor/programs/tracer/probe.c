/* Tries the kernel features that asc needs, each in a child process. */
#include "probe.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/attempt.h"
#include "base/process.h"
#include "base/userfault.h"

static bool try_proc(void) {
    SCOPED_FD process = process_open(getpid());
    SCOPED_FD maps = mappings_open(process);
    SCOPED(mappings_free) struct mappings mappings;
    return mappings_read(&mappings, maps);
}

static bool try_seccomp(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &(struct sock_fprog){.len = 1, .filter = &allow}) == 0;
}

static bool try_to_trace_parent(void) {
    return ptrace(PTRACE_SEIZE, getppid(), NULL, PTRACE_O_TRACESECCOMP) == 0;
}

/* As at admission, the tracer is no ancestor of its target. */
static bool try_ptrace(void) {
    prctl(PR_SET_PTRACER, getpid());
    return (errno = attempt_in_child(try_to_trace_parent)) == 0;
}

static bool try_user_dispatch(void) {
    return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0;
}

static bool try_landlock(void) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version == 1) /* This version forbids every rename between directories. */
        errno = EOPNOTSUPP;
    return version > 1;
}

static bool try_userfaultfd(void) {
    int faults = userfault_create();
    return faults >= 0 && userfault_enable(faults);
}

int probe_main(void) {
    int proc = attempt_in_child(try_proc), seccomp = attempt_in_child(try_seccomp);
    printf("proc %d\nseccomp %d\nptrace %d\n", proc, seccomp, attempt_in_child(try_ptrace));
    printf("dispatch %d\n", attempt_in_child(try_user_dispatch));
    printf("landlock %d\n", attempt_in_child(try_landlock));
    printf("userfaultfd %d\n", attempt_in_child(try_userfaultfd));
    return EXIT_SUCCESS;
}
