/* Writes and reads traces, in the format that docs/reference/formats.md describes. */
#include "trace_file.h"

#include <sodium.h>

#define CHUNK_SIZE (1 << 20)

struct file_header {
    char magic[12];
    uint32_t version;
};

static const struct file_header current_header = {.magic = TRACE_MAGIC, .version = TRACE_VERSION};

/*
 * The record's index is the key, so a lost or repeated record is noticed. The sum detects damage,
 * but anyone can forge it.
 */
static uint64_t checksum(const struct record *record, uint64_t index) {
    uint64_t key[crypto_shorthash_KEYBYTES / sizeof index] = {index}, sum;
    crypto_shorthash((uint8_t *)&sum, (const uint8_t *)record, sizeof *record + record->size,
                     (const uint8_t *)key);
    return sum;
}

void trace_write(FILE *file, const struct record *record, uint64_t index) {
    uint64_t sum = checksum(record, index);
    if (index == 0)
        fwrite(&current_header, sizeof current_header, 1, file);
    fwrite(record, sizeof *record + record->size, 1, file);
    fwrite(&sum, sizeof sum, 1, file);
}

static bool read_file_header(FILE *file, struct failure *failure) {
    struct file_header header;
    if (fread(&header, sizeof header, 1, file) != 1 ||
        memcmp(header.magic, current_header.magic, sizeof header.magic) != 0)
        return fail(failure, "this is no trace; name a file that `asc record` has written");
    return header.version == current_header.version ||
           fail(failure, "the trace is in format %u, which is unknown; upgrade asc",
                header.version);
}

/* Reads in chunks, so that a false size takes no more memory than the file has bytes. */
static bool read_record(struct trace_reader *reader, uint64_t *sum) {
    if (fread(draft_begin(&reader->draft, START, 0), sizeof(struct record), 1, reader->file) != 1)
        return false;
    for (size_t done = 0, size = reader->draft.record->size, piece; done < size; done += piece) {
        piece = size - done < CHUNK_SIZE ? size - done : CHUNK_SIZE;
        if (fread((char *)(draft_reserve(&reader->draft, done + piece) + 1) + done, piece, 1,
                  reader->file) != 1)
            return false;
    }
    return fread(sum, sizeof *sum, 1, reader->file) == 1;
}

const struct record *trace_read(struct trace_reader *reader, struct failure *failure) {
    uint64_t sum, index = reader->count++;
    if (index == 0 && !read_file_header(reader->file, failure))
        return NULL;
    if (!read_record(reader, &sum)) {
        fail(failure, "the trace is truncated or damaged in record %lu; record it again", index);
        return NULL;
    }
    const struct record *record = reader->draft.record;
    if (sum != checksum(record, index) || !record_is_valid(record) ||
        (record->kind == START) != (index == 0) ||
        (record->kind == FINISH && fgetc(reader->file) != EOF)) {
        fail(failure, "the trace is damaged in record %lu; record it again", index);
        return NULL;
    }
    return record;
}

static struct trace_reader trace;
static const struct record *head;

static void put(const struct record *record) {
    trace_write(trace.file, record, trace.count++);
    if ((record->kind == FINISH && fflush(trace.file) != 0) || ferror(trace.file))
        abandon_run("can't write the trace: %m; make room for it, and record again");
}

static bool has_taken(uint64_t count) {
    (void)count;
    return true;
}

static bool is_open(void) {
    return true;
}

const struct sink *trace_file_sink(FILE *file) {
    static const struct sink sink = {.put = put, .has_taken = has_taken, .is_open = is_open};
    static char buffer[256 << 10];
    trace.file = file;
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    return &sink;
}

static const struct record *peek(bool is_awaited) {
    (void)is_awaited;
    struct failure failure;
    if (!head && !(head = trace_read(&trace, &failure)))
        abandon_run("%s", failure.message);
    return head;
}

static void take(void) {
    head = NULL;
}

const struct source *trace_file_source(FILE *file) {
    static const struct source source = {.peek = peek, .take = take};
    trace.file = file;
    /* A damaged trace is refused before anything has run, unless it comes through a pipe. */
    if (ftell(file) == 0) {
        while (peek(false)->kind != FINISH)
            take();
        take();
        rewind(file);
        trace.count = 0;
    }
    return &source;
}
