#include "protect.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>

#include "verify/sealed.h"

static const char *const hooks[] = {"protect_open", "protect_truncate", "protect_link",
                                    "protect_exec"};

bool as_pattern(char *pattern, size_t size, const char *name, const char *suffix) {
    struct asc_text text = {pattern, size - 1, 0};
    for (; *name; name++)
        asc_put(&text, (char[]){'\\', *name, '\0'} + !strchr("*\\", *name));
    asc_put(&text, suffix);
    pattern[text.length] = '\0';
    return text.length < text.capacity;
}

bool guard_add(struct guard *guard, const char *folder, struct failure *failure) {
    char *resolved = realpath(folder, NULL);
    struct stat status;
    if (!resolved || stat(resolved, &status) < 0)
        return fail(failure, "can't protect %s: %m; name a folder that exists", folder);
    if (!S_ISDIR(status.st_mode) || !resolved[1])
        return fail(failure, "can't protect %s; name a folder whose programs are all hardened",
                    folder);
    if (guard->count == ASC_COUNT(guard->folders))
        return fail(failure, "ascd protects at most %zu folders; name one above them",
                    guard->count);
    guard->folders[guard->count++] = resolved;
    return true;
}

/* A mark on the whole mount would make every other exec wait for ascd too. */
static bool mark_folders(const struct guard *guard, struct failure *failure) {
    char *tops[ASC_LSM_PROTECTED + 1] = {0};
    memcpy(tops, guard->folders, sizeof guard->folders);
    FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    bool is_marked = walk || fail(failure, "can't list the protected folders: %m; mend that");
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D &&
            (inotify_add_watch(guard->changes, entry->fts_path,
                               IN_CREATE | IN_MOVED_TO | IN_DONT_FOLLOW | IN_ONLYDIR) < 0 ||
             fanotify_mark(
                 guard->executions, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW | FAN_MARK_ONLYDIR,
                 FAN_OPEN_EXEC_PERM | FAN_EVENT_ON_CHILD, AT_FDCWD, entry->fts_path) < 0) &&
            errno != ENOENT && errno != ENOTDIR)
            is_marked = fail(failure,
                             "can't watch %s, so nothing there can run: %m; raise the "
                             "sysctl fs.inotify.max_user_watches",
                             entry->fts_path);
    if (walk)
        fts_close(walk);
    return is_marked;
}

bool guard_start(struct guard *guard, const struct kernel *kernel, struct failure *failure) {
    struct asc_lsm_memory *memory = kernel->memory;
    guard->executions = guard->changes = -1;
    if (guard->count) {
        guard->executions =
            fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_MARKS,
                          O_RDONLY | O_CLOEXEC);
        guard->changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        if (guard->executions < 0 || guard->changes < 0)
            return fail(failure, "can't watch the protected folders: %m; that needs inotify, and "
                                 "CONFIG_FANOTIFY_ACCESS_PERMISSIONS");
        if (!mark_folders(guard, failure))
            return false;
    }
    for (size_t i = 0; i < guard->count; i++) {
        char pattern[sizeof *memory->protected] = "";
        if (!as_pattern(pattern, sizeof pattern, guard->folders[i], "/**"))
            return fail(failure, "%s is too long to protect; name a folder above it",
                        guard->folders[i]);
        memcpy(memory->protected[i], pattern, sizeof pattern);
    }
    memory->protected_count = guard->count;
    /* Once on, the first two stay: what ascd has vouched for must not outlast a write. */
    for (size_t i = guard->count ? 0 : 2; i < ASC_COUNT(hooks); i++)
        if (!guard->count)
            kernel_detach(kernel, hooks[i]);
        else if (!kernel_attach(kernel, hooks[i]))
            return fail(failure, "the kernel refused to attach %s: %m; protect no path", hooks[i]);
    return true;
}

void guard_notice_changes(const struct guard *guard) {
    _Alignas(struct inotify_event) char buffer[16 * ASC_PAGE_SIZE];
    ssize_t size = read(guard->changes, buffer, sizeof buffer);
    bool has_new_folder = false;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        has_new_folder |= (event->mask & (IN_ISDIR | IN_Q_OVERFLOW)) != 0;
        at += (ssize_t)(sizeof *event + event->len);
    }
    struct failure failure;
    if (has_new_folder && !mark_folders(guard, &failure))
        fprintf(stderr, "ascd: %s\n", failure.message);
}

int guard_next(const struct guard *guard) {
    struct fanotify_event_metadata event;
    return read(guard->executions, &event, sizeof event) == sizeof event ? event.fd : -1;
}

/* It is refused while anyone has the file open for writing, and holds up those who come later. */
static bool take_lease(const struct elf_file *program) {
    return fcntl(program->fd, F_SETLEASE, F_RDLCK) == 0;
}

static bool is_intact(const struct daemon *daemon, struct elf_file *program, bool is_unwritten) {
    SCOPED(sealed_free) struct sealed sealed = SEALED_INIT;
    struct failure failure;
    uint8_t digest[ASC_DIGEST_SIZE];
    /* The digest cache goes by timestamps, which a write through a mapping may not change. */
    return elf_headers_are_loaded(program) &&
           sealed_load(&sealed, program,
                       &(struct seal_source){.root = daemon->root,
                                             .store = daemon->store.path,
                                             .user = geteuid(),
                                             .check = store_check_tags},
                       &failure) &&
           !sealed_is_pending(&sealed) &&
           (is_unwritten || (elf_digest(program, digest) &&
                             asc_equal(digest, sealed.table.objects[0].digest, sizeof digest)));
}

void guard_vouch(const struct daemon *daemon, int file) {
    int vouched = daemon->kernel.vouched;
    uint32_t word = 0;
    bool is_unwritten = bpf_map_lookup_elem(vouched, &file, &word) == 0;
    SCOPED(elf_close) struct elf_file program;
    /* The lease again, since a writer passes the LSM's hook just before the lease holds it up. */
    if (!(elf_reopen(&program, file) && take_lease(&program) &&
          is_intact(daemon, &program, is_unwritten) &&
          bpf_map_update_elem(vouched, &file, &word, BPF_ANY) == 0 && take_lease(&program)))
        bpf_map_delete_elem(vouched, &file);
}

void guard_release(const struct guard *guard, int file) {
    struct fanotify_response response = {file, FAN_ALLOW};
    (void)!write(guard->executions, &response, sizeof response);
    close(file);
}
