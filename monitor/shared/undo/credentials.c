/* Reads a thread's credentials from /proc, and switches the tracer to them and back. */
#include "credentials.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/daemonize.h"
#include "base/process.h"

static struct credentials ours;
static bool has_switched_ids, has_switched_capabilities;

bool credentials_read(struct credentials *credentials, int tid) {
    *credentials = (struct credentials){0};
    SCOPED_FD process = process_open(tid);
    SCOPED_MEMORY char *status = process_status(process);
    const char *users = status_line(status, "Uid"), *groups = status_line(status, "Gid");
    const char *others = status_line(status, "Groups"), *held = status_line(status, "CapEff");
    if (!users || !groups || !others || !held ||
        sscanf(users, "%*u %*u %*u %u", &credentials->user) != 1 ||
        sscanf(groups, "%*u %*u %*u %u", &credentials->group) != 1)
        return false;
    /* The list ends at the next line of the status, which starts with a letter. */
    for (int length;
         credentials->group_count < MAX_GROUPS &&
         sscanf(others, "%u%n", &credentials->groups[credentials->group_count], &length) == 1;
         others += length)
        credentials->group_count++;
    /*
     * Capabilities in another user namespace grant less than they would here, so they are dropped.
     */
    if (process_shares_our(process, "user"))
        credentials->capabilities = strtoull(held, NULL, 16);
    return true;
}

bool credentials_have_group(const struct credentials *credentials, uint32_t group) {
    for (uint32_t i = 0; i < credentials->group_count; i++)
        if (credentials->groups[i] == group)
            return true;
    return credentials->group == group;
}

static bool have_same_ids(const struct credentials *a, const struct credentials *b) {
    return a->user == b->user && a->group == b->group && a->group_count == b->group_count &&
           memcmp(a->groups, b->groups, a->group_count * sizeof *a->groups) == 0;
}

static bool take_ids(const struct credentials *credentials) {
    if (syscall(SYS_setgroups, credentials->group_count, credentials->groups) != 0)
        return false;
    /* setfsgid and setfsuid report no failure, but a second call returns what the first has set. */
    setfsgid(credentials->group);
    if ((uint32_t)setfsgid(credentials->group) != credentials->group)
        return false;
    setfsuid(credentials->user);
    return (uint32_t)setfsuid(credentials->user) == credentials->user;
}

bool credentials_assume(const struct credentials *credentials) {
    static bool knows_ours;
    knows_ours = knows_ours || credentials_read(&ours, getpid());
    if (!knows_ours || credentials->group_count > MAX_GROUPS)
        return false;
    has_switched_ids = !have_same_ids(credentials, &ours);
    has_switched_capabilities = has_switched_ids || ours.capabilities & ~credentials->capabilities;
    return (!has_switched_ids || take_ids(credentials)) &&
           (!has_switched_capabilities || set_effective_capabilities(credentials->capabilities));
}

void credentials_resume(bool *unused) {
    (void)unused;
    int error = errno;
    if (has_switched_capabilities)
        set_effective_capabilities(~0ull);
    /* If the tracer may not restore its ids, it was not able to change them either. */
    if (has_switched_ids)
        take_ids(&ours);
    has_switched_ids = has_switched_capabilities = false;
    errno = error;
}
