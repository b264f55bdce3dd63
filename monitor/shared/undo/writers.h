/*
 * Whether a file is open for writing in other processes than the one whose changes are undone.
 * Their next writes would be lost if the file were removed.
 */
#pragma once

#include "base/files.h"

/* In rising order of precedence. */
enum writer {
    NO_WRITER,
    OWN_WRITER,     /* only that one process */
    OUTSIDE_WRITER, /* a process that this tracer doesn't follow */
    TRACED_WRITER,  /* another process of the tree, whose close will be scanned too */
};

/* What /proc has shown. It is read at most once, and only if a lease doesn't give the answer. */
struct writers {
    int tid;           /* a thread of that one process, or zero if it has gone */
    uint64_t deadline; /* for closes that are under way; zero until /proc has been read */
    struct open_file *files;
    size_t count;
};

enum writer writer_of(struct writers *writers, int file);
/* Such a writer's stores may leave no sign in the file's size and times. */
bool is_mapped_by_another(struct writers *writers, int file);
void writers_free(struct writers *writers);
