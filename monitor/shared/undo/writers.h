/*
 * This module finds out whether a file is open for writing in any process besides the one whose
 * changes are being undone. Such a process's next writes would be lost if the file were removed.
 */
#pragma once

#include "base/array.h"
#include "base/files.h"

/* If a file has several kinds of writer, the one that comes last here counts. */
enum writer {
    NO_WRITER,
    OWN_WRITER,     /* This is the process whose changes are being undone. */
    OUTSIDE_WRITER, /* This tracer doesn't follow the process. */
    /* The process is another one of the tree, so its close will be scanned too. */
    TRACED_WRITER,
};

/* This caches what /proc shows. /proc is read at most once, and only if a lease doesn't answer. */
struct writers {
    int tid; /* This is a thread of the process being undone, or zero if that has gone. */
    /* Closes that are under way may take until then. It is zero until /proc has been read. */
    uint64_t deadline;
    ARRAY(struct open_file) files;
};

enum writer writer_of(struct writers *writers, int file);
/* Looks only for a writer with a mapping, whose stores may leave no sign in the size and times. */
bool is_mapped_by_another(struct writers *writers, int file);
void writers_free(struct writers *writers);
