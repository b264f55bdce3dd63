/* Turns a table's allowances into a Landlock ruleset. */
#include "domain.h"

#include <linux/fcntl.h>
#include <linux/landlock.h>
#include <linux/limits.h>
#include <linux/stat.h>

#define FS(right) LANDLOCK_ACCESS_FS_##right

/* These constants and structures are newer than Debian 12's headers. */
#define FS_REFER (1ull << 13)
#define FS_TRUNCATE (1ull << 14)
#define FS_RESOLVE_UNIX (1ull << 16)
enum { BIND_TCP = 1, CONNECT_TCP = 2, BIND_UDP = 4, CONNECT_SEND_UDP = 8 };
enum { SCOPE_ABSTRACT_SOCKETS = 1, SCOPE_SIGNALS = 2 };
enum { RULE_FOR_PORT = 2 };

/* An older kernel accepts this structure too, if the fields that it doesn't know are zero. */
struct rights {
    uint64_t files, ports, scopes;
};

struct port_rule {
    uint64_t rights, port;
};

#define READING (FS(READ_FILE) | FS(READ_DIR))
#define WRITING                                                                                    \
    (FS(WRITE_FILE) | FS_TRUNCATE | FS(REMOVE_DIR) | FS(REMOVE_FILE) | FS(MAKE_CHAR) |             \
     FS(MAKE_DIR) | FS(MAKE_REG) | FS(MAKE_FIFO) | FS(MAKE_BLOCK) | FS(MAKE_SYM) | FS_REFER)
#define OF_ONE_FILE (FS(READ_FILE) | FS(WRITE_FILE) | FS_TRUNCATE | FS(EXECUTE) | FS_RESOLVE_UNIX)

#define RULE_IS_DROPPED " so its Landlock rule is left out and the program can't use it"

struct ruleset {
    long fd;
    struct rights handled;
};

static void add_rule(const struct ruleset *ruleset, int kind, const void *rule) {
    long result = SYSCALL(landlock_add_rule, ruleset->fd, kind, rule);
    /* Landlock takes no rule for a pipe, and a kernel without TCP/IP none for a port. */
    if (result < 0 && result != -EBADFD && result != -EAFNOSUPPORT)
        refuse("", "the kernel refused a Landlock rule", result, USE_THE_TRACER);
}

static void add_path_rule(const struct ruleset *ruleset, long fd, uint64_t rights) {
    const struct landlock_path_beneath_attr rule = {
        .allowed_access = rights & ruleset->handled.files, .parent_fd = (int32_t)fd};
    if (rule.allowed_access)
        add_rule(ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule);
}

static void allow_ports(const struct ruleset *ruleset, uint64_t rights, uint32_t first,
                        uint32_t last) {
    struct port_rule rule = {.rights = rights & ruleset->handled.ports, .port = first};
    for (; rule.rights && rule.port <= last; rule.port++)
        add_rule(ruleset, RULE_FOR_PORT, &rule);
}

static uint64_t port_rights_of(uint32_t families) {
    return (families & ASC_FAMILY_CONNECT ? CONNECT_TCP | CONNECT_SEND_UDP : 0) |
           (families & ASC_FAMILY_BIND ? BIND_TCP | BIND_UDP : 0);
}

static uint64_t socket_file_rights_of(uint32_t families) {
    return (families & ASC_FAMILY_CONNECT ? FS_RESOLVE_UNIX : 0) |
           (families & ASC_FAMILY_BIND ? FS(MAKE_SOCK) : 0);
}

static uint64_t rights_of(const struct asc_clause *clause) {
    if (clause->families & SOCKET_FAMILIES)
        return socket_file_rights_of(clause->families);
    if (clause->flags & ASC_CLAUSE_FLAG_LISTS)
        return FS(READ_DIR);
    /* An allowance for `open` alone is one of libc's, which needn't create or remove files. */
    uint64_t writing = clause->families == ASC_FAMILY_OPEN ? FS(WRITE_FILE) | FS_TRUNCATE : WRITING;
    return (clause->access & ASC_ACCESS_READ ? READING : 0) |
           (clause->access & ASC_ACCESS_WRITE ? writing : 0) |
           (clause->access & ASC_ACCESS_EXECUTE ? FS(EXECUTE) | FS(READ_FILE) : 0);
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

static void allow_path(const struct ruleset *ruleset, const struct asc_clause *clause,
                       const char *path) {
    struct stat status = {0};
    long fd = open_without_symlinks(path, &status);
    if (fd < 0) {
        /* Many files that libc or a constant names are absent, or closed to this user. */
        bool is_out_of_reach = fd == -ENOENT || fd == -ENOTDIR || fd == -EACCES;
        if (!is_out_of_reach || clause->flags & ASC_CLAUSE_FLAG_EXPECTED)
            warn(path, " can't be opened," RULE_IS_DROPPED, fd,
                 "make it available before the start");
        return;
    }
    bool takes_directory =
        clause->access & ASC_ACCESS_SUBTREE || clause->flags & ASC_CLAUSE_FLAG_LISTS;
    if (S_ISLNK(status.st_mode))
        warn(path, " now leads through a symlink," RULE_IS_DROPPED, 0, REINSTALL);
    else if (S_ISDIR(status.st_mode) && !takes_directory)
        warn(path, " is now a directory," RULE_IS_DROPPED, 0, REINSTALL);
    else
        add_path_rule(ruleset, fd,
                      rights_of(clause) & (S_ISDIR(status.st_mode) ? ~0ull : OF_ONE_FILE));
    close_untracked(fd);
}

/* Adds a rule for asc's own use. If the file couldn't be opened, the program needn't be told. */
static void add_own_rule(const struct ruleset *ruleset, long fd, uint64_t rights) {
    if (fd >= 0) {
        add_path_rule(ruleset, fd, rights);
        close_untracked(fd);
    }
}

static void allow_reports(const struct ruleset *ruleset, const struct asc_context *handler) {
    if (handler->log[0] && ruleset->handled.files & FS(WRITE_FILE))
        add_own_rule(ruleset, SYSCALL(open, handler->log, ASC_LOG_FLAGS | O_NONBLOCK, ASC_LOG_MODE),
                     FS(WRITE_FILE));
    const struct asc_collector *collector = &handler->collector;
    if (asc_has_collector(collector) && ruleset->handled.files & FS_RESOLVE_UNIX)
        add_own_rule(ruleset, SYSCALL(open, collector->addresses[0].path, O_PATH | O_CLOEXEC),
                     FS_RESOLVE_UNIX);
}

static uint64_t handled_ports(const struct domain *domain) {
    uint32_t families = domain->taken;
    /* A right that the ruleset doesn't handle is free, which saves a rule for each port. */
    for (uint32_t i = 0; i < domain->table->header->allowance_count; i++) {
        const struct asc_clause *clause = &domain->table->allowances[i];
        if (clause->kind == ASC_CLAUSE_NETWORK &&
            clause->last_port - clause->first_port == UINT16_MAX)
            families &= ~clause->families;
    }
    return port_rights_of(families) &
           (domain->abi >= ASC_LANDLOCK_UDP ? ~0ull : BIND_TCP | CONNECT_TCP);
}

static struct rights handled_by(const struct domain *domain) {
    uint32_t taken = domain->taken;
    uint64_t files = (taken & ASC_FAMILY_OPEN ? READING | (WRITING & ~FS_TRUNCATE) : 0) |
                     (taken & ASC_FAMILY_TRUNCATE ? FS_TRUNCATE : 0) |
                     (taken & ASC_FAMILY_EXEC ? FS(EXECUTE) : 0) | socket_file_rights_of(taken);
    if (domain->abi < ASC_LANDLOCK_UNIX_PATHS)
        files &= ~FS_RESOLVE_UNIX;
    bool scopes_sockets = taken & ASC_FAMILY_CONNECT && domain->abi >= ASC_LANDLOCK_SCOPES;
    return (struct rights){
        /* A ruleset forbids moving files between directories, unless it grants that right. */
        .files = taken & ASC_ALL_FAMILIES ? files | FS_REFER : 0,
        .ports = handled_ports(domain),
        .scopes = (scopes_sockets ? SCOPE_ABSTRACT_SOCKETS : 0) |
                  (taken & ASC_SIGNALS ? SCOPE_SIGNALS : 0),
    };
}

long make_ruleset(const struct domain *domain, const struct asc_context *handler) {
    const struct asc_table *table = domain->table;
    struct ruleset ruleset = {.handled = handled_by(domain)};
    ruleset.fd = SYSCALL(landlock_create_ruleset, &ruleset.handled, sizeof ruleset.handled);
    if (ruleset.fd < 0)
        refuse("", "the kernel refused a Landlock ruleset", ruleset.fd, USE_THE_TRACER);
    if (ruleset.handled.files && !(domain->taken & ASC_FAMILY_OPEN))
        add_own_rule(&ruleset, SYSCALL(open, "/", O_PATH | O_CLOEXEC), FS_REFER);
    /* Landlock counts the first use of an unbound UDP socket as a bind to port 0. */
    allow_ports(&ruleset, BIND_UDP, 0, 0);

    for (uint32_t i = 0; i < table->header->allowance_count; i++) {
        const struct asc_clause *clause = &table->allowances[i];
        const char *path = table->strings + clause->literal;
        if (!(clause->families & domain->taken))
            continue;
        if (clause->kind == ASC_CLAUSE_NETWORK)
            allow_ports(&ruleset, port_rights_of(clause->families), clause->first_port,
                        clause->last_port);
        else if (path[0] == '/')
            allow_path(&ruleset, clause, path);
    }
    if (handler)
        allow_reports(&ruleset, handler);
    return ruleset.fd;
}
