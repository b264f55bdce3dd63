/*
 * Pins, attaches and removes the LSM. Its pins lie in /sys/fs/bpf/asc/STORE/LAYOUT-BUILD, where
 * STORE and BUILD are hashes.
 */
#include "kernel.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "loader.h"

#define PINS "/sys/fs/bpf"

#define FOR_EACH_PATH(path, directory, pattern)                                                    \
    for (SCOPED(globfree) glob_t found_ = find(directory, pattern); !found_.gl_offs;               \
         found_.gl_offs++)                                                                         \
        for (char **each_ = found_.gl_pathv, *path; each_ && (path = *each_); each_++)

static const struct {
    const char *pin;
    size_t offset;
} handles[] = {
    {.pin = "map-key", .offset = offsetof(struct kernel, key)},
    {.pin = "map-tickets", .offset = offsetof(struct kernel, tickets)},
    {.pin = "map-threads", .offset = offsetof(struct kernel, threads)},
    {.pin = "map-processes", .offset = offsetof(struct kernel, processes)},
    {.pin = "map-events", .offset = offsetof(struct kernel, events)},
    {.pin = "map-vouched", .offset = offsetof(struct kernel, vouched)},
    {.pin = "check_table", .offset = offsetof(struct kernel, check_table)},
    {.pin = "identify", .offset = offsetof(struct kernel, identify)},
    {.pin = "preemption", .offset = offsetof(struct kernel, preemption)},
};

static int *handle_in(struct kernel *kernel, size_t index) {
    return (int *)((char *)kernel + handles[index].offset);
}

static glob_t find(const char *directory, const char *pattern) {
    char full[PATH_MAX];
    snprintf(full, sizeof full, "%s/%s", directory, pattern);
    glob_t found = {0};
    glob(full, 0, NULL, &found);
    return found;
}

static void append_hash(char *path, const void *bytes, size_t size) {
    uint8_t hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, bytes, size, NULL, 0);
    sodium_bin2hex(path + strlen(path), 2 * sizeof hash + 1, hash, sizeof hash);
}

static const char *pin_path(const char *directory, const char *prefix, const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s%s", directory, prefix, name);
    return path;
}

static int pinned(const char *directory, const char *name) {
    return bpf_obj_get(pin_path(directory, "", name));
}

static void remove_all(const char *directory, const char *pattern) {
    FOR_EACH_PATH (path, directory, pattern)
        unlink(path);
}

static void remove_build(const char *directory) {
    remove_all(directory, "*");
    rmdir(directory);
}

bool kernel_can_pin(struct failure *failure) {
    struct statfs system;
    return (statfs(PINS, &system) == 0 && system.f_type == BPF_FS_MAGIC) ||
           fail(failure, "there is nowhere to pin the LSM; run `mount -t bpf bpf " PINS "`");
}

static bool take_home(char *home, int *lock, const char *store, struct failure *failure) {
    if (!kernel_can_pin(failure))
        return false;
    mkdir(strcpy(home, PINS "/asc"), 0700);
    append_hash(strcat(home, "/"), store, strlen(store));
    mkdir(home, 0700);
    *lock = open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0)
        return fail(failure, "can't use %s: %m; run ascd as root", home);

    return flock(*lock, LOCK_EX | LOCK_NB) == 0 ||
           fail(failure, "another ascd serves %s; stop it first", store);
}

static unsigned layout_of(const char *directory) {
    const char *name = strrchr(directory, '/') + 1;
    return strchr(name, '-') ? (unsigned)atoi(name) : FIRST_LAYOUT;
}

/* Call close_pins afterwards even if this fails. */
static bool open_pins(struct kernel *kernel, const char *directory) {
    snprintf(kernel->directory, sizeof kernel->directory, "%s", directory);
    kernel->layout = layout_of(directory);
    SCOPED_FD memory = pinned(directory, "map-memory");
    kernel->memory = mmap(NULL, ASC_LSM_MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    bool is_complete = kernel->memory != MAP_FAILED && kernel->layout <= LAYOUT;
    for (size_t i = 0; i < ASC_COUNT(handles); i++) {
        *handle_in(kernel, i) = pinned(directory, handles[i].pin);
        is_complete &= *handle_in(kernel, i) >= 0;
    }
    return is_complete;
}

static void close_pins(struct kernel *kernel) {
    if (kernel->memory != MAP_FAILED)
        munmap(kernel->memory, ASC_LSM_MEMORY_SIZE);
    for (size_t i = 0; i < ASC_COUNT(handles); i++)
        close_descriptor(handle_in(kernel, i));
}

static bool is_empty(int map) {
    return bpf_map_get_next_key(map, NULL, &(uint64_t){0}) < 0;
}

static bool has_processes(const char *directory) {
    SCOPED_FD processes = pinned(directory, "map-processes");
    return !is_empty(processes);
}

/*
 * An older LSM goes on enforcing for its processes, and takes no others. It loses its hooks for
 * protected paths too, since nobody vouches for files to it.
 */
static void open_older(struct kernel *kernel, const char *directory) {
    remove_all(directory, "link-protect_*");
    remove_all(directory, "link-on_giving_up");
    struct kernel *older = allocate(sizeof *older);
    if (open_pins(older, directory)) {
        older->older = kernel->older;
        kernel->older = older;
        return;
    }
    /* It was never complete, or is from a later version of asc. */
    close_pins(older);
    free(older);
    if (!has_processes(directory))
        remove_build(directory);
}

static bool attach_standing_hooks(const struct kernel *kernel, struct failure *failure) {
    FOR_EACH_PATH (path, kernel->directory, "on_*")
        if (!kernel_attach(kernel, basename(path)))
            return fail(failure,
                        "the kernel refused to attach %s: %m; hardened programs use the "
                        "tracer without ascd",
                        basename(path));
    return true;
}

/* A kernel that was booted without `bpf` among its LSMs attaches the hooks and never calls them. */
static bool is_live(const struct kernel *kernel) {
    static const struct asc_lsm_image no_policy;
    uint64_t ticket;
    randombytes_buf(&ticket, sizeof ticket);
    bpf_map_update_elem(kernel->tickets, &ticket, &no_policy, BPF_ANY);
    bool has_answered = prctl(ASC_REDEEM, ticket, 0, 0, 0) < 0 && errno != EINVAL;
    bpf_map_delete_elem(kernel->tickets, &ticket);
    return has_answered;
}

bool kernel_open(struct kernel *kernel, const char *store, uint32_t capacity,
                 struct failure *failure) {
    char home[sizeof kernel->directory / 2], own[sizeof kernel->directory], loading[PATH_MAX];
    if (!take_home(home, &kernel->home, store, failure))
        return false;
    snprintf(own, sizeof own, "%s/%u-", home, LAYOUT);
    append_hash(own, lsm_object, (size_t)(lsm_object_end - lsm_object));
    if (access(own, F_OK) < 0) {
        remove_build(strcpy(loading, pin_path(home, "", "loading")));
        mkdir(loading, 0700);
        if (!load_and_pin(loading, capacity, failure)) {
            remove_build(loading);
            rmdir(home);
            return false;
        }
        rename(loading, own);
    }
    if (!open_pins(kernel, own))
        return fail(failure, "the pins in %s are damaged: %m; run `ascd --unload`",
                    kernel->directory);
    if (!attach_standing_hooks(kernel, failure))
        return false;
    if (!is_live(kernel)) {
        remove_build(kernel->directory);
        return fail(failure,
                    "this kernel doesn't call BPF LSM hooks; add `bpf` to its `lsm=` option");
    }
    kernel->older = NULL;
    FOR_EACH_PATH (directory, home, "*")
        if (strcmp(directory, own) != 0)
            open_older(kernel, directory);
    return true;
}

/* A process that has only given up the key loses nothing that it would have without ascd. */
static bool enforces_policies(const char *directory) {
    SCOPED(close_pins) struct kernel kernel;
    if (!open_pins(&kernel, directory))
        return has_processes(directory);
    for (size_t i = 0; i < ASC_LSM_POLICIES; i++)
        if (kernel.memory->policies[i].users > 0)
            return true;
    return false;
}

bool kernel_unload(const char *store, struct failure *failure) {
    char home[PATH_MAX];
    SCOPED_FD lock = -1;
    if (!take_home(home, &lock, store, failure))
        return false;
    FOR_EACH_PATH (directory, home, "*")
        if (enforces_policies(directory))
            return fail(failure,
                        "programs are running that would lose their rules; end them first");
    FOR_EACH_PATH (directory, home, "*")
        remove_build(directory);
    rmdir(home);
    return true;
}

bool kernel_is_idle(const struct kernel *kernel) {
    /* The tickets come first, because the kernel adds a process before it deletes its ticket. */
    return is_empty(kernel->tickets) && is_empty(kernel->processes);
}

void kernel_remove(struct kernel *older) {
    remove_build(older->directory);
    close_pins(older);
    free(older);
}

bool kernel_is_attached(const struct kernel *kernel, const char *name) {
    return access(pin_path(kernel->directory, "link-", name), F_OK) == 0;
}

bool kernel_attach(const struct kernel *kernel, const char *name) {
    if (kernel_is_attached(kernel, name))
        return true;
    SCOPED_FD program = pinned(kernel->directory, name);
    if (program < 0)
        return errno == ENOENT;
    SCOPED_FD link = bpf_raw_tracepoint_open(NULL, program);
    return link >= 0 && bpf_obj_pin(link, pin_path(kernel->directory, "link-", name)) == 0;
}

void kernel_detach(const struct kernel *kernel, const char *name) {
    unlink(pin_path(kernel->directory, "link-", name));
}

int kernel_run(int program, void *context, size_t size) {
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = context, .ctx_size_in = (uint32_t)size);
    return bpf_prog_test_run_opts(program, &run) < 0 ? errno : (int)run.retval;
}

bool kernel_set_key(const struct kernel *kernel, const uint8_t key[ASC_KEY_SIZE]) {
    /* The key comes first in the hash's state. */
    uint8_t state[ASC_PAGE_SIZE] = {0};
    memcpy(state, key, ASC_KEY_SIZE);
    bool is_set = bpf_map_update_elem(kernel->key, &(uint32_t){0}, state, BPF_ANY) == 0;
    sodium_memzero(state, ASC_KEY_SIZE);
    return is_set;
}

struct asc_lsm_identity kernel_identify(const struct kernel *kernel, int fd) {
    struct asc_lsm_identity file = {.fd = (uint64_t)fd};
    kernel_run(kernel->identify, &file, sizeof file);
    return file;
}

void kernel_guard_key(const struct kernel *kernel, int file) {
    const struct asc_lsm_identity key = kernel_identify(kernel, file);
    kernel->memory->key_device = key.device;
    kernel->memory->key_inode = key.inode;
}

bool kernel_sees_each_return(const struct kernel *kernel) {
    enum { NONE, VOLUNTARY };
    struct utsname system;
    uname(&system);
    if (!strstr(system.version, "PREEMPT"))
        return true;
    LIBBPF_OPTS(bpf_test_run_opts, run);
    return !strstr(system.version, "PREEMPT_RT") &&
           bpf_prog_test_run_opts(kernel->preemption, &run) == 0 && run.retval <= VOLUNTARY;
}

int kernel_lock(const struct kernel *kernel, int operation) {
    int lock = open(kernel->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(lock, operation) < 0)
        close_descriptor(&lock);
    return lock;
}

size_t kernel_count(int map) {
    size_t count = 0;
    FOR_EACH_KEY (key, map)
        count++;
    return count;
}

bool kernel_has_room(const struct kernel *kernel) {
    struct bpf_map_info map = {0};
    return bpf_obj_get_info_by_fd(kernel->processes, &map, &(uint32_t){sizeof map}) == 0 &&
           kernel_count(kernel->processes) < map.max_entries;
}
