/* `paths: landlock`: the table's allowances as a Landlock ruleset, which only this process can
 * enter. */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <linux/stat.h>

#include "table.h"

#define FS(right) LANDLOCK_ACCESS_FS_##right

/* Newer than Debian 12's headers. */
#define FS_REFER (1ull << 13)
#define FS_TRUNCATE (1ull << 14)
#define ALL_THREADS (1u << 3)
#define VERSION_WITH_REFER 2
#define VERSION_WITH_TRUNCATE 3
#define VERSION_WITH_ALL_THREADS 8

#define READING (FS(READ_FILE) | FS(READ_DIR))
#define WRITING                                                                                    \
    (FS(WRITE_FILE) | FS_TRUNCATE | FS(REMOVE_DIR) | FS(REMOVE_FILE) | FS(MAKE_CHAR) |             \
     FS(MAKE_DIR) | FS(MAKE_REG) | FS(MAKE_FIFO) | FS(MAKE_BLOCK) | FS(MAKE_SYM) | FS_REFER)
#define OF_ONE_FILE (FS(READ_FILE) | FS(WRITE_FILE) | FS_TRUNCATE | FS(EXECUTE))

#define USE_THE_TRACER "install the program with `paths: exact`"

struct ruleset {
    long fd;
    uint64_t handled;
};

static void add_rule(const struct ruleset *ruleset, long fd, uint64_t rights, bool is_subtree) {
    struct stat status;
    /* What is gone, or has become a folder since the install, gets nothing. */
    if (fd >= 0 && SYSCALL(fstat, fd, &status) == 0 && (is_subtree || !S_ISDIR(status.st_mode))) {
        rights &= ruleset->handled & (S_ISDIR(status.st_mode) ? ~0ull : OF_ONE_FILE);
        struct landlock_path_beneath_attr rule = {rights, (int32_t)fd};
        SYSCALL(landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule);
    }
    close_unseen(fd);
}

static void add_allowance(const struct ruleset *ruleset, const struct asc_clause *clause,
                          const char *path) {
    /* The install has resolved every symlink that it trusts. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = starts_with(path, "/proc/self/") ? 0 : RESOLVE_NO_SYMLINKS};
    uint64_t rights = (clause->access & ASC_ACCESS_READ ? READING : 0) |
                      (clause->access & ASC_ACCESS_WRITE ? WRITING : 0) |
                      (clause->access & ASC_ACCESS_EXECUTE ? FS(EXECUTE) | FS(READ_FILE) : 0);
    add_rule(ruleset, SYSCALL(openat2, AT_FDCWD, path, &how, sizeof how), rights,
             clause->access & ASC_ACCESS_SUBTREE);
}

static struct ruleset create_ruleset(uint32_t families, long version) {
    /* Any ruleset forbids moving files between folders, unless it handles that and grants it. */
    struct landlock_ruleset_attr attributes = {
        FS_REFER | (families & ASC_FAMILY_OPEN ? READING | WRITING : 0) |
        (families & ASC_FAMILY_EXEC ? FS(EXECUTE) : 0)};
    if (version < VERSION_WITH_TRUNCATE)
        attributes.handled_access_fs &= ~FS_TRUNCATE;
    struct ruleset ruleset = {SYSCALL(landlock_create_ruleset, &attributes, sizeof attributes),
                              attributes.handled_access_fs};
    if (!(families & ASC_FAMILY_OPEN))
        add_rule(&ruleset, SYSCALL(open, "/", O_PATH | O_CLOEXEC), FS_REFER, true);
    return ruleset;
}

static void restrict_self(long ruleset, long version) {
    uint32_t flags = version >= VERSION_WITH_ALL_THREADS ? ALL_THREADS : 0;
    struct stat threads;
    if (!flags && (SYSCALL(stat, "/proc/self/task", &threads) < 0 || threads.st_nlink != 2 + 1))
        refuse("", "a library has started threads, which this kernel's Landlock would leave free",
               0, USE_THE_TRACER);
    long result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result == -EPERM && give_up_new_privileges())
        result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result < 0)
        refuse("", "the kernel refused the Landlock rules", result, USE_THE_TRACER);
}

void enter_landlock(const char *log) {
    if (!own_header()->landlocked)
        return;
    struct asc_table table;
    long version = SYSCALL(landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < VERSION_WITH_REFER)
        refuse("", "this program needs Landlock, as in Linux 5.19 or later", version,
               "run `asc doctor`, or " USE_THE_TRACER);
    if (asc_table_parse(&table, own_table(), preamble.table_size))
        refuse("", "the program's table is damaged", 0, "run asc-install on the original again");

    struct ruleset ruleset = create_ruleset(table.header->landlocked, version);
    for (uint32_t i = 0; i < table.header->allowance_count; i++) {
        const struct asc_clause *clause = &table.allowances[i];
        if (clause->families & table.header->landlocked)
            add_allowance(&ruleset, clause, table.strings + clause->literal);
    }
    if (log)
        add_rule(&ruleset, SYSCALL(open, log, ASC_LOG_FLAGS | O_NONBLOCK, ASC_LOG_MODE),
                 FS(WRITE_FILE), false);
    restrict_self(ruleset.fd, version);
    close_unseen(ruleset.fd);
}
