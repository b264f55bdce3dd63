/* Notices a new key in the store, and hands it to the kernel. */
#include "key.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/inotify.h>

int key_watch(const struct daemon *daemon) {
    int watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify_add_watch(watch, daemon->store.path, IN_CREATE | IN_MOVED_TO) < 0)
        close_descriptor(&watch);
    return watch;
}

static bool is_same_version(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           !memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim);
}

static bool load_key(const struct daemon *daemon) {
    uint8_t key[ASC_KEY_SIZE];
    SCOPED_FD lock = kernel_lock(&daemon->kernel, LOCK_EX);
    bool is_loaded =
        store_read_mac_key(&daemon->store, key) && kernel_set_key(&daemon->kernel, key);
    sodium_memzero(key, sizeof key);
    return is_loaded;
}

void key_follow(struct daemon *daemon, int watch) {
    static struct stat loaded;
    (void)!read(watch, (char[ASC_PAGE_SIZE]){0}, ASC_PAGE_SIZE);
    struct stat status = {0};
    SCOPED_FD file = openat(daemon->store.dirfd, "key", O_PATH | O_CLOEXEC);
    fstat(file, &status);
    if (is_same_version(&status, &loaded))
        return;
    loaded = status;
    FOR_EACH_LSM (kernel, daemon)
        kernel_guard_key(kernel, file);
    daemon->has_key = load_key(daemon);
}
