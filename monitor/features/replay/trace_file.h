/* Records in a file, each with a check sum. */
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

/* The next record, or NULL with the reason. Nothing may be read after FINISH. */
const struct record *trace_read(struct trace_reader *reader, struct failure *failure);
void trace_write(FILE *file, const struct record *record, uint64_t index);
