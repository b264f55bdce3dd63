/* Drops the workers' privileges, and installs their seccomp filter. */
#include "confine.h"

#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/daemonize.h"
#include "core/abi_x86_64.h"

bool drop_privileges(uint32_t user, uint32_t group) {
    if (geteuid() == 0 && user != 0 &&
        (setgroups(0, NULL) < 0 || setgid(group) < 0 || setuid(user) < 0))
        return false;
    drop_capabilities_except(0);
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0)
#define WHEN(value) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_IF(is_needed)                                                                        \
    BPF_STMT(BPF_RET | BPF_K, is_needed ? SECCOMP_RET_ALLOW : SECCOMP_RET_KILL_PROCESS)

bool confine_workers(bool has_checks) {
    /* clang-format off */
    struct sock_filter filter[] = {
        LOAD(arch), UNLESS(ASC_NATIVE_ARCHITECTURE), KILL,
        LOAD(nr),
        WHEN(SYS_futex), ALLOW, WHEN(SYS_clock_gettime), ALLOW, WHEN(SYS_restart_syscall), ALLOW,
        WHEN(SYS_mmap), ALLOW, WHEN(SYS_fallocate), ALLOW, WHEN(SYS_flock), ALLOW,
        WHEN(SYS_write), ALLOW, WHEN(SYS_close), ALLOW, WHEN(SYS_exit_group), ALLOW,
        WHEN(SYS_recvmsg), ALLOW_IF(has_checks), WHEN(SYS_sendmsg), ALLOW_IF(has_checks),
        WHEN(SYS_poll), ALLOW_IF(has_checks), WHEN(SYS_read), ALLOW_IF(has_checks),
        WHEN(SYS_lseek), ALLOW_IF(has_checks),
        UNLESS(SYS_kill), KILL, LOAD(args[1]), WHEN(0), ALLOW, KILL,
    };
    /* clang-format on */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                   SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                   &(struct sock_fprog){.len = ASC_COUNT(filter), .filter = filter}) == 0;
}
