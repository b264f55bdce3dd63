#include "walk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "base/process.h"

#define MAX_LINKS 40
#define ROOM_TO_APPEND sizeof "//#0"
#define CONFINED (RESOLVE_BENEATH | RESOLVE_IN_ROOT)

struct walker {
    const struct viewpoint *viewpoint;
    struct destination *at;
    size_t length; /* of `at->name`, which is empty for the root until the walk ends */
    size_t floor;  /* the length that ".." can't go below */
    struct statx status;
    unsigned links;

    /* The last object that the task reached through a descriptor of its own, and not by name. */
    int anchor;
    char anchor_name[PATH_MAX];
    char anchor_route[64]; /* empty if there is none */

    char *rest; /* what is left to walk, at the end of `pending` */
    char pending[MAX_LINKS * PATH_MAX];
};

static void close_anchor(struct walker **walker) {
    close_descriptor(&(*walker)->anchor);
}

static int examine(int folder, const char *path, struct statx *status) {
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    return statx(folder, path, flags, STATX_BASIC_STATS | STATX_MNT_ID, status) < 0 ? errno : 0;
}

const char *path_below(const char *folder, const char *name) {
    size_t length = strlen(folder);
    if (strncmp(name, folder, length) != 0 || (name[length] && name[length] != '/'))
        return NULL;
    return name + length + (name[length] == '/');
}

/* A task may be deep inside folders that it can't search, and then neither can we. */
static int locate(const struct walker *walker, const char **path) {
    *path = walker->anchor < 0 ? NULL : path_below(walker->anchor_name, walker->at->name);
    if (*path)
        return walker->anchor;
    *path = walker->at->name + (walker->length > 0);
    return walker->viewpoint->root;
}

static int look(const struct walker *walker, struct statx *status) {
    const char *path;
    int folder = locate(walker, &path);
    return examine(folder, path, status);
}

static void shorten(struct walker *walker, size_t length) {
    walker->at->name[walker->length = length] = '\0';
}

static size_t parent_length(const struct walker *walker) {
    const char *slash = strrchr(walker->at->name, '/');
    return slash ? (size_t)(slash - walker->at->name) : 0;
}

/* The kernel names an open file from our root, which may be above the task's. */
static int name_of_open_file(int fd, char name[PATH_MAX]) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    int error = read_link(AT_FDCWD, link, name);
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
    if (starts_with(actual, "/proc/") && isdigit(actual[strlen("/proc/")])) {
        char own[32];
        snprintf(own, sizeof own, "/proc/%d", thread_group_of(tid));
        rest = path_below(own, actual);
    }
    if (rest)
        snprintf(name, PATH_MAX, "/proc/self%s%s", *rest ? "/" : "", rest);
    else
        strcpy(name, actual);
}

static bool same_file(const struct statx *a, const struct statx *b) {
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

/* Goes to the object behind a link in /proc, which the kernel follows without reading it. */
static int jump(struct walker *walker, int folder, const char *link, const char *route) {
    struct destination *at = walker->at;
    int fd = openat(folder, link, O_PATH | O_CLOEXEC);
    int error = fd < 0 ? errno : examine(fd, "", &walker->status);
    close_descriptor(&walker->anchor);
    walker->anchor = fd;
    snprintf(walker->anchor_route, sizeof walker->anchor_route, "%s", route);
    at->is_personal = true;

    char root[PATH_MAX], name[PATH_MAX];
    if (error || (error = name_of_open_file(fd, name)) ||
        (error = name_of_open_file(walker->viewpoint->root, root)))
        return error;
    if (strlen(name) + ROOM_TO_APPEND > PATH_MAX)
        return ENAMETOOLONG;
    if (name[0] && name[0] != '/') {
        at->naming = NAMELESS;
        return 0;
    }
    struct statx by_name;
    const char *inside = path_below(root, name);
    error = inside ? examine(walker->viewpoint->root, inside, &by_name) : ENOENT;
    if (error != EACCES && (error || !same_file(&by_name, &walker->status))) {
        /* It is under a later mount or outside the root, and its name would be another's. */
        if (!asc_strip_deleted(name))
            return ESTALE;
        at->naming = starts_with(name, "/memfd:") ? NAMELESS : DELETED;
    } else if (error == EACCES && walker->status.stx_nlink == 0 && asc_strip_deleted(name)) {
        at->naming = DELETED;
    }
    strcpy(at->name, name + (inside ? strlen(root) : 0));
    strcpy(walker->anchor_name, at->name);
    walker->length = strlen(at->name);
    return 0;
}

static int jump_to_folder(struct walker *walker) {
    const struct viewpoint *viewpoint = walker->viewpoint;
    char link[64];
    if (viewpoint->folder == AT_FDCWD)
        snprintf(link, sizeof link, "/proc/%d/cwd", viewpoint->tid);
    else
        snprintf(link, sizeof link, "/proc/%d/fd/%d", viewpoint->tid, viewpoint->folder);
    int error = jump(walker, AT_FDCWD, link, ".");
    return error == ENOENT ? EBADF : error == EACCES ? EPERM : error;
}

static int follow_magic_link(struct walker *walker, int folder, const char *link) {
    struct destination *at = walker->at;
    if (walker->viewpoint->resolve & (RESOLVE_NO_MAGICLINKS | CONFINED))
        return walker->viewpoint->resolve & RESOLVE_NO_MAGICLINKS ? ELOOP : EXDEV;
    char name[PATH_MAX];
    name_for_rules(name, at->name, walker->viewpoint->tid);
    bool is_own = path_below("/proc/self", name), is_descriptor = strstr(name, "/fd/");
    if (is_own && !*walker->rest && is_descriptor) {
        at->descriptor = atoi(strrchr(name, '/') + 1);
        at->held_for = walker->status.stx_mode & (S_IRUSR | S_IWUSR);
    }
    /* These two lead wherever their process likes. */
    if (is_descriptor || strcmp(strrchr(name, '/'), "/cwd") == 0) {
        at->is_redirectable = true;
        at->route_owner = is_own                        ? 0
                          : starts_with(name, "/proc/") ? atoi(name + strlen("/proc/"))
                                                        : -1;
    } else {
        at->route_owner = 0;
    }
    at->is_unsettled |= !is_own;
    at->route_has_link = true;
    return jump(walker, folder, link, walker->length < sizeof walker->anchor_route ? at->name : "");
}

/* The kernel's fs.protected_symlinks, which would not see a link that we have resolved. */
static bool is_trap(const struct walker *walker, const struct statx *folder) {
    uint32_t owner = walker->status.stx_uid;
    if ((folder->stx_mode & (S_ISVTX | S_IWOTH)) != (S_ISVTX | S_IWOTH) || owner == folder->stx_uid)
        return false;
    char setting = '1';
    SCOPED_FD sysctl = open("/proc/sys/fs/protected_symlinks", O_RDONLY | O_CLOEXEC);
    SCOPED_FD process = process_open(walker->viewpoint->tid);
    read_exactly(sysctl, &setting, 1, 0);
    return setting != '0' && owner != process_file_system_user(process);
}

static void note_link(struct destination *at) {
    size_t size = strlen(at->name) + 1;
    at->has_more_links |= size > sizeof at->links - at->links_size;
    if (!at->has_more_links)
        memcpy(at->links + at->links_size, at->name, size), at->links_size += size;
}

static void note_keeper(struct destination *at, const struct statx *folder) {
    bool is_shared = folder->stx_mode & (S_IWGRP | S_IWOTH) ||
                     (folder->stx_uid && at->link_keeper && at->link_keeper != folder->stx_uid);
    if (is_shared || folder->stx_uid)
        at->link_keeper = is_shared ? SEVERAL_USERS : folder->stx_uid;
}

static int go_to_root(struct walker *walker) {
    if (walker->viewpoint->resolve & RESOLVE_BENEATH)
        return EXDEV;
    shorten(walker, walker->floor);
    return 0;
}

static int follow_link(struct walker *walker) {
    const struct viewpoint *viewpoint = walker->viewpoint;
    if (++walker->links > MAX_LINKS || viewpoint->resolve & RESOLVE_NO_SYMLINKS)
        return ELOOP;
    walker->at->is_indirect = true;

    const char *path, *name = strrchr(walker->at->name, '/') + 1;
    int folder = locate(walker, &path);
    SCOPED_FD link = openat(folder, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs file_system;
    char target[PATH_MAX];
    int error = link < 0 || fstatfs(link, &file_system) < 0 ? errno : read_link(link, "", target);
    /* What opens but can't be read as a link has been replaced since we looked. */
    if (error)
        return error == ENOENT && link >= 0 && file_system.f_type != PROC_SUPER_MAGIC ? EAGAIN
                                                                                      : error;
    if (file_system.f_type != PROC_SUPER_MAGIC)
        note_link(walker->at);
    else if (target[0] == '/' || strchr(target, ':'))
        return follow_magic_link(walker, folder, path);
    else if (strcmp(name, "self") == 0)
        sprintf(target, "%d", thread_group_of(viewpoint->tid));
    else if (strcmp(name, "thread-self") == 0)
        sprintf(target, "%d/task/%d", thread_group_of(viewpoint->tid), viewpoint->tid);

    struct statx parent;
    shorten(walker, parent_length(walker));
    if ((error = look(walker, &parent)))
        return error;
    if (!walker->rest[strspn(walker->rest, "/")] && is_trap(walker, &parent))
        return EACCES;
    note_keeper(walker->at, &parent);
    walker->status = parent;

    size_t length = strlen(target);
    if (length > (size_t)(walker->rest - walker->pending))
        return ELOOP;
    walker->rest = memcpy(walker->rest - length, target, length);
    return target[0] == '/' ? go_to_root(walker) : 0;
}

static int follow_dots(struct walker *walker, unsigned dots) {
    /* Even these are names, which it takes permission to look up. */
    const char *path;
    char inside[PATH_MAX + 2];
    int folder = locate(walker, &path);
    snprintf(inside, sizeof inside, "%s%s.", path, *path ? "/" : "");
    int error = examine(folder, inside, &walker->status);
    walker->at->is_indirect = true;
    if (error || dots == 1)
        return error;

    walker->at->is_unsettled = true;
    if (walker->at->naming == DELETED && !(walker->viewpoint->resolve & CONFINED)) {
        walker->at->naming = NAMED;
        return jump(walker, walker->anchor, "..", "");
    }
    if (walker->length > walker->floor)
        shorten(walker, parent_length(walker));
    else if (walker->viewpoint->resolve & RESOLVE_BENEATH)
        return EXDEV;
    return 0;
}

static int go_down(struct walker *walker, const char *name, size_t length) {
    if (walker->length + length + ROOM_TO_APPEND > PATH_MAX)
        return ENAMETOOLONG;
    walker->at->name[walker->length] = '/';
    memcpy(walker->at->name + walker->length + 1, name, length);
    shorten(walker, walker->length + 1 + length);

    bool is_last = !walker->rest[strspn(walker->rest, "/")];
    uint64_t mount = walker->status.stx_mnt_id;
    int error = look(walker, &walker->status);
    if (error) {
        walker->status.stx_mode = 0;
        return error == ENOENT && is_last ? 0 : error;
    }
    if (walker->viewpoint->resolve & RESOLVE_NO_XDEV && walker->status.stx_mnt_id != mount)
        return EXDEV;
    bool follows = !is_last || walker->viewpoint->last == FOLLOW_LAST ||
                   (walker->viewpoint->last == KEEP_LAST && *walker->rest);
    return S_ISLNK(walker->status.stx_mode) && follows ? follow_link(walker) : 0;
}

static int walk_on(struct walker *walker) {
    struct destination *at = walker->at;
    while (true) {
        const char *name = walker->rest + strspn(walker->rest, "/");
        size_t length = strcspn(name, "/");
        at->ends_in_slash = name != walker->rest;
        if (length == 0)
            return 0;
        if (!S_ISDIR(walker->status.stx_mode))
            return ENOTDIR;
        walker->rest += name + length - walker->rest;
        at->final_dots = length <= 2 && strspn(name, ".") == length ? (unsigned)length : 0;
        if (at->naming != NAMED && !at->final_dots)
            return ENOENT;
        int error =
            at->final_dots ? follow_dots(walker, at->final_dots) : go_down(walker, name, length);
        if (error)
            return error;
    }
}

static void finish(struct walker *walker) {
    struct destination *at = walker->at;
    const char *rest = at->naming != NAMED  ? ""
                       : walker->anchor < 0 ? NULL
                                            : path_below(walker->anchor_name, at->name);
    bool is_plain = strcmp(walker->anchor_route, ".") == 0 && rest && *rest;
    if (!rest || !walker->anchor_route[0] ||
        snprintf(at->route, PATH_MAX, "%s%s%s", is_plain ? "" : walker->anchor_route,
                 is_plain || !*rest ? "" : "/", rest) >= PATH_MAX - 1)
        at->route[0] = '\0';
    if (walker->length == 0)
        strcpy(at->name, "/");
    at->type = walker->status.stx_mode & S_IFMT;
    at->owner = at->type ? walker->status.stx_uid : 0;
}

static struct walker *begin(struct destination *at, const struct viewpoint *viewpoint) {
    static struct walker walker;
    walker.viewpoint = viewpoint, walker.at = at;
    walker.length = walker.floor = walker.links = 0;
    walker.status = (struct statx){.stx_mode = S_IFDIR};
    walker.anchor = -1;
    walker.anchor_route[0] = '\0';
    memset(at, 0, offsetof(struct destination, name));
    at->name[0] = at->route[0] = '\0';
    at->descriptor = -1;
    return &walker;
}

static int walk_once(struct destination *at, const struct viewpoint *viewpoint, const char *path) {
    SCOPED(close_anchor) struct walker *walker = begin(at, viewpoint);
    size_t size = strlen(path) + 1;
    walker->rest = memcpy(walker->pending + sizeof walker->pending - size, path, size);

    int error = 0;
    if (path[0] != '/' || viewpoint->resolve & CONFINED)
        error = jump_to_folder(walker);
    else if (viewpoint->resolve & RESOLVE_NO_XDEV)
        error = look(walker, &walker->status);
    if (viewpoint->resolve & CONFINED)
        walker->floor = walker->length;
    if (error || (path[0] == '/' && (error = go_to_root(walker))) || (error = walk_on(walker)))
        return error;
    finish(walker);
    return 0;
}

int walk_path(struct destination *at, const struct viewpoint *viewpoint, const char *path) {
    /* Each of these may only mean that something was renamed under us. */
    int error = EAGAIN;
    for (int tries = 0; tries < 100 && (error == EAGAIN || (error == ESTALE && tries < 3)); tries++)
        error = walk_once(at, viewpoint, path);
    return error;
}

int walk_to_descriptor(struct destination *at, const struct viewpoint *viewpoint) {
    SCOPED(close_anchor) struct walker *walker = begin(at, viewpoint);
    char link[64];
    struct stat status;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", viewpoint->tid, viewpoint->folder);
    if (lstat(link, &status) == 0)
        at->descriptor = viewpoint->folder, at->held_for = status.st_mode & (S_IRUSR | S_IWUSR);
    int error = jump_to_folder(walker);
    finish(walker);
    return error;
}
