/* A trace: a channel that stores the records in a file, each with a checksum. */
#pragma once

#include <stdio.h>

#include "channel.h"

#define TRACE_MAGIC "asc-trace"
#define TRACE_VERSION 1

const struct sink *trace_file_sink(FILE *file);
const struct source *trace_file_source(FILE *file);

struct trace_reader {
    FILE *file;
    struct draft draft;
    uint64_t count;
};

/*
 * Returns the next record, which lasts until the next call, or NULL with the reason in `failure`.
 * Don't read on after FINISH.
 */
const struct record *trace_read(struct trace_reader *reader, struct failure *failure);
/* `index` counts the records. The file's header is written before record zero. */
void trace_write(FILE *file, const struct record *record, uint64_t index);
