/*
 * no_openat2 ERRNO PROGRAM...: runs it under a filter that answers opens as systemd's
 * RestrictSUIDSGID=yes does, where that errno is ENOSYS.
 */
#include <seccomp.h>

int main(int count, char **arguments) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    CHECK(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(atoi(arguments[1])), SCMP_SYS(openat2), 0));
    CHECK(!seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(openat), 2,
                            SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT, O_CREAT),
                            SCMP_A3(SCMP_CMP_MASKED_EQ, S_ISUID, S_ISUID)));
    CHECK(!seccomp_load(filter));
    CHECK(syscall(SYS_openat2, AT_FDCWD, "/", NULL, 0) < 0 && errno == atoi(arguments[1]));
    CHECK(execv(arguments[2], arguments + 2) == 0);
}
