/* filtered kill|refuse "CALL CALL..." PROGRAM ARGUMENT...: runs it with only those calls allowed.
 */
#include <seccomp.h>

int main(int count, char **arguments) {
    int kills = strcmp(arguments[1], "kill") == 0;
    scmp_filter_ctx filter = seccomp_init(kills ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM));
    for (char *name = strtok(arguments[2], " "); name; name = strtok(NULL, " "))
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    CHECK(seccomp_load(filter) == 0);
    CHECK(execv(arguments[3], arguments + 3) == 0);
}
