/* This module finds the object that a path leads to, as the kernel would for one task. */
#pragma once

#include <limits.h>

#include "base/common.h"

/* This is all that a lookup depends on besides the path itself. */
struct lookup_context {
    int tid;
    int root;         /* This is the tracer's descriptor of the task's root directory. */
    int dirfd;        /* A relative path starts at this descriptor of the task's, or at AT_FDCWD. */
    uint64_t resolve; /* These are openat2's RESOLVE_ flags. */
    /* This says what becomes of a symlink that is the path's last component. */
    enum {
        FOLLOW_LAST,
        KEEP_LAST, /* The link is followed only if a slash comes after it. */
        /* The call creates or removes the name, so the link is never followed. */
        ENTRY_IN_DIRECTORY,
    } last;
};

#define SEVERAL_USERS UINT32_MAX
/* Callers may append a slash to a name, and the "/#0" of an O_TMPFILE file. */
#define ROOM_TO_APPEND sizeof "//#0"

/* This is where a path leads, and how it gets there. */
struct destination {
    bool is_guess; /* Nothing has been looked up, so only `name` is known (see guess.h). */
    mode_t type;   /* This is zero if the last component doesn't exist. */
    enum {
        NAMED,
        DELETED, /* `name` is the name that the file had. */
        /* The object is a memfd, or a pipe or socket whose `name` is its link in /proc. */
        NAMELESS,
    } naming;
    bool ends_in_slash;
    unsigned final_dots; /* This is 1 or 2 if the path ends in "." or "..". */
    /*
     * If the path ends in the link of one of the task's descriptors, this is its number. Otherwise
     * it is -1.
     */
    int descriptor;
    mode_t open_mode; /* S_IRUSR and S_IWUSR say how that descriptor is open. */

    /* The lookup has used a working directory or a descriptor, or another magic link. */
    bool depends_on_task;
    /*
     * The path has a link to a working directory or a descriptor, so even an absolute path can be
     * made to lead elsewhere.
     */
    bool is_redirectable;
    bool is_indirect; /* The path has a symlink, "." or "..". */
    /* The path's spelling can't be relied on to lead to this object again. */
    bool is_unstable;
    uint32_t owner;
    /* This user, besides root, may replace a symlink on the path. It may be SEVERAL_USERS. */
    uint32_t link_replacer;
    bool route_has_link; /* The route starts with a link in /proc. */
    /*
     * This other process can change where the route leads. Zero means none, and -1 an unknown one.
     */
    int route_owner;
    bool has_more_links; /* The path has more symlinks than `links` has room for. */
    size_t links_size;

    char name[PATH_MAX]; /* This name is absolute, and has no symlink and no dots. */
    /*
     * The route is a second path to the object, which starts at the task's dirfd or at a link in
     * /proc. It works even if the task can't reach the object from the root. It may be empty.
     */
    char route[PATH_MAX];
    /* These are the names of the symlinks on the path, each ended by a NUL. */
    char links[PATH_MAX];
};

static inline void destination_clear(struct destination *destination) {
    memset(destination, 0, offsetof(struct destination, name));
    destination->name[0] = destination->route[0] = '\0';
    destination->descriptor = -1;
}

/* Opening a FIFO or a device may wait for another task. */
static inline bool may_block_when_opened(const struct destination *destination) {
    return S_ISFIFO(destination->type) || S_ISCHR(destination->type);
}

/* Returns zero or an errno value. EPERM means that the tracer may not inspect the task. */
int walk_path(struct destination *destination, const struct lookup_context *lookup,
              const char *path);
/* Is like walk_path, but leads to the context's `dirfd` itself, which may be any open file. */
int walk_to_descriptor(struct destination *destination, const struct lookup_context *lookup);

/* Returns what follows `directory` in `name`, or NULL if `name` is not in or equal to it. */
const char *path_below(const char *directory, const char *name);

/* Gives the name that rules see, in which the task's own directory in /proc is /proc/self. */
void name_for_rules(char name[PATH_MAX], const char *actual, int tid);
