/* Resolves a path one component at a time, as the kernel would for the task. */
#include "walk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/process.h"
#include "guess.h"

#define MAX_LINKS 40
#define CONFINED (RESOLVE_BENEATH | RESOLVE_IN_ROOT)

struct walker {
    const struct lookup_context *lookup;
    struct destination *destination;
    /* This is the length of the name so far. The root's is empty until the walk ends. */
    size_t length;
    size_t floor; /* ".." can't shorten the name below this length. */
    struct statx status;
    unsigned links;

    /* The anchor is the last object that the walk reached by a link in /proc, and not by name. */
    int anchor;
    char anchor_name[PATH_MAX];
    char anchor_route[64]; /* This is the task's own path to the anchor, or empty. */

    /* This is the part of the path that is left to walk, at the end of `pending`. */
    char *rest;
    char pending[MAX_LINKS * PATH_MAX];
};

static void close_anchor(struct walker **walker) {
    close_descriptor(&(*walker)->anchor);
}

static int examine(int directory, const char *path, struct statx *status) {
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    return statx(directory, path, flags, STATX_BASIC_STATS | STATX_MNT_ID, status) < 0 ? errno : 0;
}

const char *path_below(const char *directory, const char *name) {
    size_t length = strlen(directory);
    if (strncmp(name, directory, length) != 0 || (name[length] && name[length] != '/'))
        return NULL;
    return name + length + (name[length] == '/');
}

/*
 * Returns a dirfd and a path from it to the walk's current place. The anchor is preferred, since a
 * task may be deep inside directories that neither it nor the tracer can search.
 */
static int locate(const struct walker *walker, const char **path) {
    *path = walker->anchor < 0 ? NULL : path_below(walker->anchor_name, walker->destination->name);
    if (*path)
        return walker->anchor;
    *path = walker->destination->name + (walker->length > 0);
    return walker->lookup->root;
}

static int look(const struct walker *walker, struct statx *status) {
    const char *path;
    int directory = locate(walker, &path);
    return examine(directory, path, status);
}

static void shorten(struct walker *walker, size_t length) {
    walker->length = length;
    walker->destination->name[length] = '\0';
}

static size_t parent_length(const struct walker *walker) {
    const char *slash = strrchr(walker->destination->name, '/');
    return slash ? (size_t)(slash - walker->destination->name) : 0;
}

/* The kernel names an open file from the tracer's root, which may be above the task's. */
static int name_of_open_file(int fd, char name[PATH_MAX]) {
    /* Each component of a path in /proc is slow to look up, so this directory stays open. */
    static int descriptors = -1;
    if (descriptors < 0)
        descriptors = open(proc_path(PROC_SELF, "fd").path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int error = descriptors < 0
                    ? errno
                    : read_link(descriptors, proc_path(PROC_RELATIVE, "%d", fd).path, name);
    if (!error && strcmp(name, "/") == 0)
        name[0] = '\0';
    return error;
}

static int thread_group_of(int tid) {
    SCOPED_FD process = process_open(tid);
    return process_status_field(process, "Tgid");
}

void name_for_rules(char name[PATH_MAX], const char *actual, int tid) {
    const char *rest = NULL;
    if (starts_with(actual, "/proc/") && isdigit(actual[strlen("/proc/")]))
        rest = path_below(proc_directory(thread_group_of(tid)).path, actual);
    if (rest)
        snprintf(name, PATH_MAX, "/proc/self%s%s", *rest ? "/" : "", rest);
    else
        strcpy(name, actual);
}

static bool same_file(const struct statx *a, const struct statx *b) {
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

/* The task's root is nearly always the tracer's own, which is quicker to test than to name. */
static int name_of_root(int root, char name[PATH_MAX]) {
    static struct statx ours;
    struct statx theirs;
    name[0] = '\0';
    if (!ours.stx_mask)
        examine(AT_FDCWD, "/", &ours);
    bool is_ours = ours.stx_mask & STATX_MNT_ID && examine(root, "", &theirs) == 0 &&
                   theirs.stx_mnt_id == ours.stx_mnt_id && same_file(&theirs, &ours);
    return is_ours ? 0 : name_of_open_file(root, name);
}

/* Moves to the object behind a magic link in /proc, and makes that object the anchor. */
static int jump(struct walker *walker, int directory, const char *link, const char *route) {
    struct destination *destination = walker->destination;
    int fd = openat(directory, link, O_PATH | O_CLOEXEC);
    int error = fd < 0 ? errno : examine(fd, "", &walker->status);
    close_descriptor(&walker->anchor);
    walker->anchor = fd;
    snprintf(walker->anchor_route, sizeof walker->anchor_route, "%s", route);
    destination->depends_on_task = true;

    char root[PATH_MAX], name[PATH_MAX];
    if (error || (error = name_of_open_file(fd, name)) ||
        (error = name_of_root(walker->lookup->root, root)))
        return error;
    if (strlen(name) + ROOM_TO_APPEND > PATH_MAX)
        return ENAMETOOLONG;
    if (name[0] && name[0] != '/') {
        destination->naming = NAMELESS;
        return 0;
    }
    struct statx by_name;
    const char *inside = path_below(root, name);
    error = inside ? examine(walker->lookup->root, inside, &by_name) : ENOENT;
    if (error != EACCES && (error || !same_file(&by_name, &walker->status))) {
        /* The object is deleted, hidden by a mount or outside the root. Its name isn't its own. */
        if (!asc_strip_deleted(name))
            return ESTALE;
        destination->naming = starts_with(name, "/memfd:") ? NAMELESS : DELETED;
    } else if (error == EACCES && walker->status.stx_nlink == 0 && asc_strip_deleted(name)) {
        destination->naming = DELETED;
    }
    strcpy(destination->name, name + (inside ? strlen(root) : 0));
    strcpy(walker->anchor_name, destination->name);
    walker->length = strlen(destination->name);
    return 0;
}

static int jump_to_dirfd(struct walker *walker) {
    const struct lookup_context *lookup = walker->lookup;
    struct proc_path link = lookup->dirfd == AT_FDCWD ? proc_path(lookup->tid, "cwd")
                                                      : proc_fd_path(lookup->tid, lookup->dirfd);
    int error = jump(walker, AT_FDCWD, link.path, ".");
    return error == ENOENT ? EBADF : error == EACCES ? EPERM : error;
}

static int follow_magic_link(struct walker *walker, int directory, const char *link) {
    struct destination *destination = walker->destination;
    if (walker->lookup->resolve & (RESOLVE_NO_MAGICLINKS | CONFINED))
        return walker->lookup->resolve & RESOLVE_NO_MAGICLINKS ? ELOOP : EXDEV;
    char name[PATH_MAX];
    name_for_rules(name, destination->name, walker->lookup->tid);
    bool is_own = path_below("/proc/self", name), is_descriptor = strstr(name, "/fd/");
    if (is_own && !*walker->rest && is_descriptor) {
        destination->descriptor = atoi(strrchr(name, '/') + 1);
        destination->open_mode = walker->status.stx_mode & (S_IRUSR | S_IWUSR);
    }
    /* A process can point its descriptors and its working directory wherever it likes. */
    if (is_descriptor || strcmp(strrchr(name, '/'), "/cwd") == 0) {
        destination->is_redirectable = true;
        destination->route_owner = is_own                        ? 0
                                   : starts_with(name, "/proc/") ? atoi(name + strlen("/proc/"))
                                                                 : -1;
    } else {
        destination->route_owner = 0;
    }
    destination->is_unstable |= !is_own;
    destination->route_has_link = true;
    return jump(walker, directory, link,
                walker->length < sizeof walker->anchor_route ? destination->name : "");
}

/* Applies fs.protected_symlinks, since the kernel never sees a link that the walk has resolved. */
static bool is_protected_symlink(const struct walker *walker, const struct statx *directory) {
    uint32_t owner = walker->status.stx_uid;
    if ((directory->stx_mode & (S_ISVTX | S_IWOTH)) != (S_ISVTX | S_IWOTH) ||
        owner == directory->stx_uid)
        return false;
    char setting = '1';
    SCOPED_FD sysctl = open("/proc/sys/fs/protected_symlinks", O_RDONLY | O_CLOEXEC);
    SCOPED_FD process = process_open(walker->lookup->tid);
    read_exactly(sysctl, &setting, 1, 0);
    return setting != '0' && owner != process_file_system_user(process);
}

static void note_link(struct destination *destination) {
    size_t size = strlen(destination->name) + 1;
    destination->has_more_links |= size > sizeof destination->links - destination->links_size;
    if (destination->has_more_links)
        return;
    memcpy(destination->links + destination->links_size, destination->name, size);
    destination->links_size += size;
}

/* Notes who may replace a symlink, given the directory that holds it. */
static void note_link_replacer(struct destination *destination, const struct statx *directory) {
    bool is_shared = directory->stx_mode & (S_IWGRP | S_IWOTH) ||
                     (directory->stx_uid && destination->link_replacer &&
                      destination->link_replacer != directory->stx_uid);
    if (is_shared || directory->stx_uid)
        destination->link_replacer = is_shared ? SEVERAL_USERS : directory->stx_uid;
}

static int go_to_root(struct walker *walker) {
    if (walker->lookup->resolve & RESOLVE_BENEATH)
        return EXDEV;
    shorten(walker, walker->floor);
    return 0;
}

static int follow_link(struct walker *walker) {
    const struct lookup_context *lookup = walker->lookup;
    if (++walker->links > MAX_LINKS || lookup->resolve & RESOLVE_NO_SYMLINKS)
        return ELOOP;
    walker->destination->is_indirect = true;
    guess_note_link(walker->destination->name);

    const char *path, *name = strrchr(walker->destination->name, '/') + 1;
    int directory = locate(walker, &path);
    SCOPED_FD link = openat(directory, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs file_system;
    char target[PATH_MAX];
    int error = link < 0 || fstatfs(link, &file_system) < 0 ? errno : read_link(link, "", target);
    /*
     * If the name opens but is no longer a link, it has been replaced, and the walk starts again.
     */
    if (error)
        return error == ENOENT && link >= 0 && file_system.f_type != PROC_SUPER_MAGIC ? EAGAIN
                                                                                      : error;
    if (file_system.f_type != PROC_SUPER_MAGIC)
        note_link(walker->destination);
    else if (target[0] == '/' || strchr(target, ':'))
        return follow_magic_link(walker, directory, path);
    else if (strcmp(name, "self") == 0)
        sprintf(target, "%d", thread_group_of(lookup->tid));
    else if (strcmp(name, "thread-self") == 0)
        sprintf(target, "%d/task/%d", thread_group_of(lookup->tid), lookup->tid);

    struct statx parent;
    shorten(walker, parent_length(walker));
    if ((error = look(walker, &parent)))
        return error;
    if (!walker->rest[strspn(walker->rest, "/")] && is_protected_symlink(walker, &parent))
        return EACCES;
    note_link_replacer(walker->destination, &parent);
    walker->status = parent;

    size_t length = strlen(target);
    if (length > (size_t)(walker->rest - walker->pending))
        return ELOOP;
    walker->rest = memcpy(walker->rest - length, target, length);
    return target[0] == '/' ? go_to_root(walker) : 0;
}

static int follow_dots(struct walker *walker, unsigned dots) {
    /* Looking up "." or ".." takes permission to search the directory, like any other name. */
    const char *path;
    char inside[PATH_MAX + 2];
    int directory = locate(walker, &path);
    snprintf(inside, sizeof inside, "%s%s.", path, *path ? "/" : "");
    int error = examine(directory, inside, &walker->status);
    walker->destination->is_indirect = true;
    if (error || dots == 1)
        return error;

    walker->destination->is_unstable = true;
    if (walker->destination->naming == DELETED && !(walker->lookup->resolve & CONFINED)) {
        walker->destination->naming = NAMED;
        return jump(walker, walker->anchor, "..", "");
    }
    if (walker->length > walker->floor)
        shorten(walker, parent_length(walker));
    else if (walker->lookup->resolve & RESOLVE_BENEATH)
        return EXDEV;
    return 0;
}

static int go_down(struct walker *walker, const char *name, size_t length) {
    if (walker->length + length + ROOM_TO_APPEND > PATH_MAX)
        return ENAMETOOLONG;
    walker->destination->name[walker->length] = '/';
    memcpy(walker->destination->name + walker->length + 1, name, length);
    shorten(walker, walker->length + 1 + length);

    bool is_last = !walker->rest[strspn(walker->rest, "/")];
    uint64_t mount = walker->status.stx_mnt_id;
    int error = look(walker, &walker->status);
    if (error) {
        walker->status.stx_mode = 0;
        return error == ENOENT && is_last ? 0 : error;
    }
    if (walker->lookup->resolve & RESOLVE_NO_XDEV && walker->status.stx_mnt_id != mount)
        return EXDEV;
    bool follows = !is_last || walker->lookup->last == FOLLOW_LAST ||
                   (walker->lookup->last == KEEP_LAST && *walker->rest);
    return S_ISLNK(walker->status.stx_mode) && follows ? follow_link(walker) : 0;
}

static int walk_components(struct walker *walker) {
    struct destination *destination = walker->destination;
    while (true) {
        const char *name = walker->rest + strspn(walker->rest, "/");
        size_t length = strcspn(name, "/");
        destination->ends_in_slash = name != walker->rest;
        if (length == 0)
            return 0;
        if (!S_ISDIR(walker->status.stx_mode))
            return ENOTDIR;
        walker->rest += name + length - walker->rest;
        destination->final_dots = length <= 2 && strspn(name, ".") == length ? (unsigned)length : 0;
        if (destination->naming != NAMED && !destination->final_dots)
            return ENOENT;
        int error = destination->final_dots ? follow_dots(walker, destination->final_dots)
                                            : go_down(walker, name, length);
        if (error)
            return error;
    }
}

static void finish(struct walker *walker) {
    struct destination *destination = walker->destination;
    const char *rest = destination->naming != NAMED ? ""
                       : walker->anchor < 0         ? NULL
                                            : path_below(walker->anchor_name, destination->name);
    bool is_plain = strcmp(walker->anchor_route, ".") == 0 && rest && *rest;
    if (!rest || !walker->anchor_route[0] ||
        snprintf(destination->route, PATH_MAX, "%s%s%s", is_plain ? "" : walker->anchor_route,
                 is_plain || !*rest ? "" : "/", rest) >= PATH_MAX - 1)
        destination->route[0] = '\0';
    if (walker->length == 0)
        strcpy(destination->name, "/");
    destination->type = walker->status.stx_mode & S_IFMT;
    destination->owner = destination->type ? walker->status.stx_uid : 0;
}

static struct walker *begin(struct destination *destination, const struct lookup_context *lookup) {
    static struct walker walker;
    walker.lookup = lookup;
    walker.destination = destination;
    walker.length = walker.floor = walker.links = 0;
    walker.status = (struct statx){.stx_mode = S_IFDIR};
    walker.anchor = -1;
    walker.anchor_route[0] = '\0';
    destination_clear(destination);
    return &walker;
}

static int walk_once(struct destination *destination, const struct lookup_context *lookup,
                     const char *path) {
    SCOPED(close_anchor) struct walker *walker = begin(destination, lookup);
    size_t size = strlen(path) + 1;
    walker->rest = memcpy(walker->pending + sizeof walker->pending - size, path, size);

    int error = 0;
    if (path[0] != '/' || lookup->resolve & CONFINED)
        error = jump_to_dirfd(walker);
    else if (lookup->resolve & RESOLVE_NO_XDEV)
        error = look(walker, &walker->status);
    if (lookup->resolve & CONFINED)
        walker->floor = walker->length;
    if (error || (path[0] == '/' && (error = go_to_root(walker))) ||
        (error = walk_components(walker)))
        return error;
    finish(walker);
    return 0;
}

int walk_path(struct destination *destination, const struct lookup_context *lookup,
              const char *path) {
    /* EAGAIN and ESTALE may only mean that something was renamed during the walk. */
    int error = EAGAIN;
    for (int tries = 0; tries < 100 && (error == EAGAIN || (error == ESTALE && tries < 3)); tries++)
        error = walk_once(destination, lookup, path);
    return error;
}

int walk_to_descriptor(struct destination *destination, const struct lookup_context *lookup) {
    SCOPED(close_anchor) struct walker *walker = begin(destination, lookup);
    struct stat status;
    if (lstat(proc_fd_path(lookup->tid, lookup->dirfd).path, &status) == 0) {
        destination->descriptor = lookup->dirfd;
        destination->open_mode = status.st_mode & (S_IRUSR | S_IWUSR);
    }
    int error = jump_to_dirfd(walker);
    finish(walker);
    return error;
}
