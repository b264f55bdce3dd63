/* libFuzzer target for the trace reader, and for all the code that takes its records apart. */
#include <assert.h>

#include "features/replay/trace_file.h"
#include "programs/tandem/compare.h"
#include "programs/tandem/report.h"
#include "shared/capture/tokens.h"

static void read_all(const uint8_t *data, size_t size) {
    static FILE *nowhere;
    nowhere = nowhere ? nowhere : fopen("/dev/null", "w");
    struct trace_reader reader = {.file = fmemopen((void *)data, size, "r")};
    struct draft previous = {0};
    struct tokens tokens = {0};
    struct failure failure;
    for (const struct record *record; (record = trace_read(&reader, &failure));) {
        put_call(&(struct json){.stream = nowhere}, NULL, record);
        assert(are_same_call(record, record));
        if (stream_field(record))
            free(text_in(stream_field(record)));
        if (previous.record) {
            differing_arguments(previous.record, record);
            temporary_name(previous.record, record);
            tokens_learn(&tokens, previous.record, record);
        }
        draft_copy(&previous, record);
    }
    assert(strstr(failure.message, "; "));
    fclose(reader.file);
    draft_free(&reader.draft);
    draft_free(&previous);
    tokens_free(&tokens);
}

/*
 * Reads the input as it is, and again with correct checksums, without which the reader would stop
 * early.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { FILE_HEADER_SIZE = 16, SUM_SIZE = 8 };
    char *mended;
    size_t mended_size;
    FILE *file = open_memstream(&mended, &mended_size);
    struct record header;
    for (size_t at = FILE_HEADER_SIZE, index = 0; at + sizeof header <= size;
         at += sizeof header + header.size + SUM_SIZE) {
        memcpy(&header, data + at, sizeof header);
        if (header.size > size - at - sizeof header)
            break;
        struct record *record = malloc(sizeof header + header.size);
        trace_write(file, memcpy(record, data + at, sizeof header + header.size), index++);
        free(record);
    }
    fclose(file);
    if (size)
        read_all(data, size);
    if (mended_size)
        read_all((uint8_t *)mended, mended_size);
    free(mended);
    return 0;
}
