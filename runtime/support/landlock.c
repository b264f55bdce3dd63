/*
 * Implements `paths: landlock`. The runtime turns the table's allowances into a Landlock ruleset
 * itself, because a process can restrict only itself.
 */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/landlock.h>
#include <linux/limits.h>
#include <linux/stat.h>

#include "core/interception.h"

#define FS(right) LANDLOCK_ACCESS_FS_##right

/* These constants are newer than Debian 12's headers. */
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
#define INSTALL_AGAIN "run asc-install on the original again"
#define RULE_IS_DROPPED " so its Landlock rule is left out and the program can't use it"

struct ruleset {
    long fd;
    uint64_t handled;
};

static void add_rule(const struct ruleset *ruleset, long fd, uint64_t rights) {
    struct landlock_path_beneath_attr rule = {.allowed_access = rights & ruleset->handled,
                                              .parent_fd = (int32_t)fd};
    long result = SYSCALL(landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule);
    /* Landlock takes no rule for a pipe or a socket, and restricts neither. */
    if (result < 0 && result != -EBADFD && rule.allowed_access)
        refuse("", "the kernel refused a Landlock rule", result, USE_THE_TRACER);
}

/*
 * Opens a path without following symlinks, except the kernel's own in /proc. asc-install has
 * resolved every other symlink that it trusts. The walk stops at the first symlink, and returns a
 * descriptor of it. It goes name by name, because a service's filter may refuse openat2.
 */
static long open_without_symlinks(const char *path, struct stat *status) {
    int flags = O_PATH | O_CLOEXEC | (starts_with(path, "/proc/") ? 0 : O_NOFOLLOW);
    for (long directory = AT_FDCWD;;) {
        /* The first name keeps its slash. */
        char name[1 + NAME_MAX + 1];
        size_t length = 0;
        do
            name[length++] = *path++;
        while (*path && *path != '/' && length < sizeof name - 1);
        name[length] = '\0';

        long fd = *path && *path != '/' ? -ENAMETOOLONG : SYSCALL(openat, directory, name, flags);
        if (directory >= 0)
            close_untracked(directory);
        if (fd < 0 || SYSCALL(fstat, fd, status) < 0 || S_ISLNK(status->st_mode) || !*path++)
            return fd;
        directory = fd;
    }
}

static uint64_t rights_of(const struct asc_clause *clause) {
    if (clause->flags & ASC_CLAUSE_FLAG_LISTS)
        return FS(READ_DIR);
    /* An allowance for `open` alone is one of libc's, which needn't create or remove files. */
    uint64_t writing = clause->families == ASC_FAMILY_OPEN ? FS(WRITE_FILE) | FS_TRUNCATE : WRITING;
    return (clause->access & ASC_ACCESS_READ ? READING : 0) |
           (clause->access & ASC_ACCESS_WRITE ? writing : 0) |
           (clause->access & ASC_ACCESS_EXECUTE ? FS(EXECUTE) | FS(READ_FILE) : 0);
}

static void add_allowance(const struct ruleset *ruleset, const struct asc_clause *clause,
                          const char *path) {
    struct stat status = {0};
    long fd = open_without_symlinks(path, &status);
    if (fd < 0) {
        /* Many files that libc or a constant names are absent, or closed to this user. */
        bool is_out_of_reach = fd == -ENOENT || fd == -ENOTDIR || fd == -EACCES;
        if (!is_out_of_reach || clause->flags & ASC_CLAUSE_FLAG_EXPLICIT)
            warn(path, " can't be opened," RULE_IS_DROPPED, fd,
                 "make it available before the start");
        return;
    }
    bool takes_directory =
        clause->access & ASC_ACCESS_SUBTREE || clause->flags & ASC_CLAUSE_FLAG_LISTS;
    if (S_ISLNK(status.st_mode))
        warn(path, " now leads through a symlink," RULE_IS_DROPPED, 0, INSTALL_AGAIN);
    else if (S_ISDIR(status.st_mode) && !takes_directory)
        warn(path, " is now a directory," RULE_IS_DROPPED, 0, INSTALL_AGAIN);
    else
        add_rule(ruleset, fd, rights_of(clause) & (S_ISDIR(status.st_mode) ? ~0ull : OF_ONE_FILE));
    close_untracked(fd);
}

/* Adds a rule for asc's own use. If the file couldn't be opened, the program needn't be told. */
static void add_own_rule(const struct ruleset *ruleset, long fd, uint64_t rights) {
    if (fd >= 0) {
        add_rule(ruleset, fd, rights);
        close_untracked(fd);
    }
}

static struct ruleset create_ruleset(uint32_t families, long version) {
    /*
     * A ruleset forbids moving files between directories, unless it handles that right and grants
     * it.
     */
    struct landlock_ruleset_attr attributes = {
        .handled_access_fs = FS_REFER | (families & ASC_FAMILY_OPEN ? READING | WRITING : 0) |
                             (families & ASC_FAMILY_EXEC ? FS(EXECUTE) : 0)};
    if (version < VERSION_WITH_TRUNCATE)
        attributes.handled_access_fs &= ~FS_TRUNCATE;
    struct ruleset ruleset = {.fd =
                                  SYSCALL(landlock_create_ruleset, &attributes, sizeof attributes),
                              .handled = attributes.handled_access_fs};
    if (ruleset.fd < 0)
        refuse("", "the kernel refused a Landlock ruleset", ruleset.fd, USE_THE_TRACER);
    if (!(families & ASC_FAMILY_OPEN))
        add_own_rule(&ruleset, SYSCALL(open, "/", O_PATH | O_CLOEXEC), FS_REFER);
    return ruleset;
}

static void restrict_self(long ruleset, long version) {
    uint32_t flags = version >= VERSION_WITH_ALL_THREADS ? ALL_THREADS : 0;
    struct stat threads;
    /* /proc/self/task has two links, plus one for each thread. */
    if (!flags && (SYSCALL(stat, "/proc/self/task", &threads) < 0 || threads.st_nlink != 2 + 1))
        refuse("", "a library has started threads, which this kernel's Landlock would leave free",
               0, USE_THE_TRACER);
    long result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result == -EPERM && give_up_new_privileges())
        result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result < 0)
        refuse("", "the kernel refused the Landlock rules", result, USE_THE_TRACER);
}

enum remaining_rules rules_left_by_landlock(const struct asc_table *table) {
    return asc_has_deep_rules(table->header) ? RULES_FOR_ASCD_OR_TRACER : NO_RULES;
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
        refuse("", "the program's table is damaged", 0, INSTALL_AGAIN);

    struct ruleset ruleset = create_ruleset(table.header->landlocked, version);
    for (uint32_t i = 0; i < table.header->allowance_count; i++) {
        const struct asc_clause *clause = &table.allowances[i];
        if (clause->families & table.header->landlocked)
            add_allowance(&ruleset, clause, table.strings + clause->literal);
    }
    if (log)
        add_own_rule(&ruleset, SYSCALL(open, log, ASC_LOG_FLAGS | O_NONBLOCK, ASC_LOG_MODE),
                     FS(WRITE_FILE));
    restrict_self(ruleset.fd, version);
    close_untracked(ruleset.fd);
}
