/* A process's memory map, as the kernel gives it in /proc/PID/maps. */
#pragma once

#include "core/base.h"

struct asc_mapping {
    uint64_t start, end, offset, inode;
    bool readable, writable, executable, shared;
    bool deleted; /* Its file has been replaced or removed. */
    enum { ASC_MAPPED_ANONYMOUS, ASC_MAPPED_MEMFD, ASC_MAPPED_FILE } kind;
    char *path;
};

/* Parses one line, without its newline. The mapping's path then points into that line. */
bool asc_parse_mapping(char *line, struct asc_mapping *mapping);

/* Removes the " (deleted)" that /proc appends to a path, and returns whether it was there. */
bool asc_strip_deleted(char *path);
