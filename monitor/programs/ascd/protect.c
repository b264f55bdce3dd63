/* Watches the protected directories, and tells the LSM which of their programs are intact. */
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
    struct asc_text text = {.bytes = pattern, .capacity = size - 1};
    for (; *name; name++) {
        if (strchr("*\\", *name))
            asc_put(&text, "\\");
        asc_put(&text, (char[]){*name, '\0'});
    }
    asc_put(&text, suffix);
    pattern[text.length] = '\0';
    return text.length < text.capacity;
}

bool protection_add(struct protection *protection, const char *directory, struct failure *failure) {
    char *resolved = realpath(directory, NULL);
    struct stat status;
    if (!resolved || stat(resolved, &status) < 0)
        return fail(failure, "can't protect %s: %m; name a directory that exists", directory);
    if (!S_ISDIR(status.st_mode) || !resolved[1])
        return fail(failure, "can't protect %s; name a directory whose programs are all hardened",
                    directory);
    if (protection->count == ASC_COUNT(protection->directories))
        return fail(failure, "ascd protects at most %zu directories; name one above them",
                    protection->count);
    protection->directories[protection->count++] = resolved;
    return true;
}

/* A mark on the whole mount would make every other exec wait for ascd too. */
static bool mark_directories(const struct protection *protection, struct failure *failure) {
    char *tops[ASC_LSM_PROTECTED + 1] = {0};
    memcpy(tops, protection->directories, sizeof protection->directories);
    FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    bool is_marked = walk || fail(failure, "can't list the protected directories: %m; mend that");
    for (FTSENT *entry; walk && (entry = fts_read(walk));)
        if (entry->fts_info == FTS_D &&
            (inotify_add_watch(protection->changes, entry->fts_path,
                               IN_CREATE | IN_MOVED_TO | IN_DONT_FOLLOW | IN_ONLYDIR) < 0 ||
             fanotify_mark(
                 protection->executions, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW | FAN_MARK_ONLYDIR,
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

bool protection_start(struct protection *protection, const struct kernel *kernel,
                      struct failure *failure) {
    struct asc_lsm_memory *memory = kernel->memory;
    protection->executions = protection->changes = -1;
    if (protection->count) {
        protection->executions =
            fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_MARKS,
                          O_RDONLY | O_CLOEXEC);
        protection->changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        if (protection->executions < 0 || protection->changes < 0)
            return fail(failure,
                        "can't watch the protected directories: %m; that needs inotify, and "
                        "CONFIG_FANOTIFY_ACCESS_PERMISSIONS");
        if (!mark_directories(protection, failure))
            return false;
    }
    for (size_t i = 0; i < protection->count; i++) {
        char pattern[sizeof *memory->protected] = "";
        if (!as_pattern(pattern, sizeof pattern, protection->directories[i], "/**"))
            return fail(failure, "%s is too long to protect; name a directory above it",
                        protection->directories[i]);
        memcpy(memory->protected[i], pattern, sizeof pattern);
    }
    memory->protected_count = protection->count;
    /*
     * The first two hooks are never detached. Otherwise a file that ascd has vouched for could be
     * written, and still count as intact.
     */
    for (size_t i = protection->count ? 0 : 2; i < ASC_COUNT(hooks); i++)
        if (!protection->count)
            kernel_detach(kernel, hooks[i]);
        else if (!kernel_attach(kernel, hooks[i]))
            return fail(failure, "the kernel refused to attach %s: %m; protect no path", hooks[i]);
    return true;
}

void protection_notice_changes(const struct protection *protection) {
    _Alignas(struct inotify_event) char buffer[16 * ASC_PAGE_SIZE];
    ssize_t size = read(protection->changes, buffer, sizeof buffer);
    bool has_new_directory = false;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        has_new_directory |= (event->mask & (IN_ISDIR | IN_Q_OVERFLOW)) != 0;
        at += (ssize_t)(sizeof *event + event->len);
    }
    struct failure failure;
    if (has_new_directory && !mark_directories(protection, &failure))
        fprintf(stderr, "ascd: %s\n", failure.message);
}

int protection_next(const struct protection *protection) {
    struct fanotify_event_metadata event;
    return read(protection->executions, &event, sizeof event) == sizeof event ? event.fd : -1;
}

/* A lease is refused while anyone has the file open for writing, and delays later writers. */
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

void protection_vouch(const struct daemon *daemon, int file) {
    int vouched = daemon->kernel.vouched;
    uint32_t word = 0;
    bool is_unwritten = bpf_map_lookup_elem(vouched, &file, &word) == 0;
    SCOPED(elf_close) struct elf_file program;
    /*
     * The lease is taken twice, since a writer passes the LSM's hook just before the lease delays
     * it.
     */
    if (!(elf_reopen(&program, file) && take_lease(&program) &&
          is_intact(daemon, &program, is_unwritten) &&
          bpf_map_update_elem(vouched, &file, &word, BPF_ANY) == 0 && take_lease(&program)))
        bpf_map_delete_elem(vouched, &file);
}

void protection_release(const struct protection *protection, int file) {
    struct fanotify_response response = {.fd = file, .response = FAN_ALLOW};
    (void)!write(protection->executions, &response, sizeof response);
    close(file);
}
