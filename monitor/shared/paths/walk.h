/* Finds the name of what a path leads to, as the kernel would for one task. */
#pragma once

#include <limits.h>

#include "base/common.h"

struct viewpoint {
    int tid;
    int root;
    int folder;       /* the task's descriptor that a relative path counts from, or AT_FDCWD */
    uint64_t resolve; /* openat2's RESOLVE_ flags */
    enum {
        FOLLOW_LAST,
        KEEP_LAST,       /* unless a slash follows it */
        ENTRY_IN_FOLDER, /* the last name is created or removed, so it is never followed */
    } last;
};

#define SEVERAL_USERS UINT32_MAX

struct destination {
    mode_t type; /* zero if the last name doesn't exist */
    enum {
        NAMED,
        DELETED,  /* `name` is the one that it had */
        NAMELESS, /* a pipe or a socket, for which `name` is the link in /proc; or a memfd */
    } naming;
    bool ends_in_slash;
    unsigned final_dots; /* 1 or 2 if the path ends in "." or ".." */
    int descriptor;      /* the task's own, if the path ends in its link, or else -1 */
    mode_t held_for;     /* S_IRUSR and S_IWUSR, as that descriptor is open */

    bool is_personal;     /* the way depends on the task's folder or descriptors */
    bool is_redirectable; /* even if the path is absolute, since it has a link to one of those */
    bool is_indirect;     /* it has a symlink or dots */
    bool is_unsettled;    /* its spelling can't be relied on to lead there again */
    uint32_t owner;
    uint32_t link_keeper; /* who, besides root, may replace a symlink on the way */
    bool route_has_link;
    int route_owner;     /* another process that can change where the route leads, or zero */
    bool has_more_links; /* than `links` has room for */
    size_t links_size;

    char name[PATH_MAX]; /* absolute, with no symlink and no dots */
    char
        route[PATH_MAX]; /* a second way, from the task's folder or a link in its /proc; or empty */
    char links[PATH_MAX]; /* the symlinks on the way, each ended by a NUL */
};

/* Opening a FIFO or a device may wait for another task. */
static inline bool may_block_when_opened(const struct destination *destination) {
    return S_ISFIFO(destination->type) || S_ISCHR(destination->type);
}

/* Both return zero or an errno value: EPERM if the task is closed to us. */
int walk_path(struct destination *destination, const struct viewpoint *viewpoint, const char *path);
/* To the viewpoint's `folder` itself, which may be any open file. */
int walk_to_descriptor(struct destination *destination, const struct viewpoint *viewpoint);

/* What follows `folder` in `name`, or NULL if `name` is elsewhere. */
const char *path_below(const char *folder, const char *name);

/* The name that rules see, in which the task's own folder in /proc is /proc/self. */
void name_for_rules(char name[PATH_MAX], const char *actual, int tid);
