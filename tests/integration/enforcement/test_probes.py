"""A call that only asks what the kernel supports gets the kernel's answer, whatever guards it."""

SECCOMP = r"""
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
static void ask(long operation, long flags, void *filter) {
    printf("%d\n", syscall(SYS_seccomp, operation, flags, filter) < 0 ? errno : 0);
}
int main(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    printf("%u\n", seccomp_api_get());
    for (long flags = 0; flags < 128; flags++) ask(SECCOMP_SET_MODE_FILTER, flags, NULL);
    ask(SECCOMP_SET_MODE_STRICT, -1, NULL), ask(SECCOMP_GET_ACTION_AVAIL, -1, &allow);
    /* These two are systemd's. */
    printf("%d\n", prctl(PR_GET_SECCOMP, 0, 0, 0, 0) >= 0);
    printf("%d\n", prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) < 0 ? errno : 0);
}
"""


def test_seccomp_flags(lab):
    lab.use_own_store().works(SECCOMP, "-lseccomp", traced=True)
    assert lab.events() == []


def test_calls_that_path_rules_refuse(lab):
    source = r"""
    #define ASK(...) printf("%d\n", syscall(__VA_ARGS__) < 0 ? errno : 0)
    int main(void) {
        ASK(SYS_setns, -1, 0), ASK(SYS_pidfd_getfd, -1, 0, 0);
        ASK(SYS_process_madvise, -1, 0L, 0L, 0, 0), ASK(SYS_open_by_handle_at, -1, 0L, 0);
        ASK(SYS_fsconfig, -1, 0, 0L, 0L, 0), ASK(SYS_fsmount, -1, 0, 0);
        ASK(SYS_mount_setattr, -1, 0L, 0, 0L, 0L);
        ASK(SYS_process_vm_writev, getpid(), 0L, 0L, 0L, 0L, 0L);
        ASK(SYS_madvise, 0L, 0L, MADV_DONTFORK), ASK(SYS_munmap, 0L, 0L);
    }"""
    lab.works(source, meta="on_violation: kill\nallow: [{call: open, path: none}]")
