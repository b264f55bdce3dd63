/* Checks that a trace reads back as it was written, and that any damage to it is noticed. */
#include <assert.h>

#include "features/replay/trace_file.h"

void abandon_run(const char *format, ...) {
    abort();
}

/* Returns the status in the FINISH record, or -1 if the trace is refused. */
static int64_t final_status(char *bytes, size_t size) {
    struct trace_reader reader = {.file = fmemopen(bytes, size, "r")};
    struct failure failure;
    const struct record *record;
    do
        record = trace_read(&reader, &failure);
    while (record && record->kind != FINISH);
    int64_t status = record ? record->value : -1;
    fclose(reader.file);
    draft_free(&reader.draft);
    return status;
}

int main(void) {
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    struct draft draft = {0};
    draft_begin(&draft, START, 1);
    draft_add(&draft, START_ARGV, FIELD_STRING, "true", 4);
    draft_add(&draft, START_DIRECTORY, FIELD_STRING, "/", 1);
    draft_add(&draft, START_SIGNALS, FIELD_BYTES, (uint64_t[2]){0}, 2 * sizeof(uint64_t));
    draft_add(&draft, EXEC_RANDOM, FIELD_BYTES, (char[RANDOM_SIZE]){0}, RANDOM_SIZE);
    trace_write(file, draft.record, 0);
    trace_write(file, &(struct record){.kind = CALL}, 1);
    trace_write(file, &(struct record){.kind = FINISH, .value = 42}, 2);
    fclose(file);
    assert(final_status(bytes, size) == 42);

    for (size_t at = 0; at < size; at++) {
        bytes[at] ^= 8;
        assert(final_status(bytes, size) == -1);
        bytes[at] ^= 8;
        assert(at == 0 || final_status(bytes, at) == -1);
    }

    /* Without the CALL, each remaining record is intact, but FINISH has the wrong index. */
    size_t stored = sizeof(struct record) + sizeof(uint64_t);
    memcpy(bytes + size - 2 * stored, bytes + size - stored, stored);
    assert(final_status(bytes, size - stored) == -1);
    draft_free(&draft);
    free(bytes);
    return puts("passed") < 0;
}
