/* Reads, validates and builds records. */
#include "record.h"

#include <signal.h>

/* A draft that has held more than this gives the memory back. */
#define LARGEST_KEPT (4 << 20)

static size_t padded(size_t size) {
    return (size + 7) / 8 * 8;
}

const struct field *next_field(const struct record *record, const struct field *field) {
    const char *start = (const char *)(record + 1);
    const char *next = field ? field->bytes + padded(field->size) : start;
    return next < start + record->size ? (const struct field *)next : NULL;
}

const struct field *next_field_of(const struct record *record, const struct field *field,
                                  unsigned argument) {
    while ((field = next_field(record, field)) && field->argument != argument) {
    }
    return field;
}

const struct field *find_field(const struct record *record, unsigned argument) {
    return next_field_of(record, NULL, argument);
}

const struct field *stream_field(const struct record *record) {
    const struct field *field = NULL;
    while ((field = next_field(record, field)) && field->kind != FIELD_DATA &&
           field->kind != FIELD_ROOM) {
    }
    return field;
}

int64_t number_in(const struct field *field) {
    int64_t number = 0;
    if (field && field->size == sizeof number)
        memcpy(&number, field->bytes, sizeof number);
    return number;
}

char *text_in(const struct field *field) {
    return memcpy(allocate((size_t)field->size + 1), field->bytes, field->size);
}

/* A `size` of zero accepts any size. */
static bool has_field(const struct record *record, unsigned argument, size_t size) {
    const struct field *field = find_field(record, argument);
    return field && (!size || field->size == size);
}

bool record_is_valid(const struct record *record) {
    if (record->kind >= RECORD_KINDS || record->size % 8)
        return false;
    const char *end = (const char *)(record + 1) + record->size;
    for (const struct field *field = NULL; (field = next_field(record, field));)
        if (field->kind >= FIELD_KINDS || field->size > (size_t)(end - field->bytes) ||
            (field->kind <= FIELD_ROOM && field->size != sizeof(int64_t)))
            return false;
    if (record->kind == START)
        return has_field(record, START_ARGV, 0) && has_field(record, START_DIRECTORY, 0) &&
               has_field(record, START_SIGNALS, 2 * sizeof(uint64_t)) &&
               has_field(record, EXEC_RANDOM, RANDOM_SIZE);
    if (record->kind == EXEC)
        return has_field(record, EXEC_RANDOM, RANDOM_SIZE) && has_field(record, EXEC_PATH, 0);
    return record->kind != SIGNAL ||
           (has_field(record, 0, sizeof(siginfo_t)) && record->number > 0 && record->number < NSIG);
}

struct record *draft_reserve(struct draft *draft, size_t fields_size) {
    size_t size = sizeof *draft->record + fields_size;
    if (size > draft->capacity) {
        draft->capacity = size + size / 2 + 256;
        draft->record = resize(draft->record, draft->capacity, 1);
    }
    return draft->record;
}

struct record *draft_begin(struct draft *draft, enum record_kind kind, uint32_t thread) {
    if (draft->capacity > LARGEST_KEPT)
        draft_free(draft);
    draft->last = 0;
    *draft_reserve(draft, 0) = (struct record){.kind = (uint16_t)kind, .thread = thread};
    return draft->record;
}

void draft_copy(struct draft *draft, const struct record *record) {
    draft_begin(draft, START, 0);
    memcpy(draft_reserve(draft, record->size), record, sizeof *record + record->size);
}

void draft_free(struct draft *draft) {
    free(draft->record);
    *draft = (struct draft){0};
}

static struct field *last_of(const struct draft *draft) {
    return (struct field *)((char *)draft->record + draft->last);
}

static struct field *resize_last(struct draft *draft, size_t size) {
    size_t fields_size = draft->last - sizeof *draft->record + sizeof(struct field) + padded(size);
    draft_reserve(draft, fields_size)->size = (uint32_t)fields_size;
    struct field *field = last_of(draft);
    field->size = (uint32_t)size;
    memset(field->bytes + size, 0, padded(size) - size);
    return field;
}

void *draft_add(struct draft *draft, unsigned argument, enum field_kind kind, const void *bytes,
                size_t size) {
    draft->last = sizeof *draft->record + draft->record->size;
    struct field *field = resize_last(draft, size);
    field->argument = (uint16_t)argument;
    field->kind = (uint16_t)kind;
    return bytes ? memcpy(field->bytes, bytes, size) : field->bytes;
}

void *draft_extend(struct draft *draft, size_t size) {
    size_t old_size = last_of(draft)->size;
    return resize_last(draft, old_size + size)->bytes + old_size;
}

void draft_retract(struct draft *draft, size_t size) {
    resize_last(draft, last_of(draft)->size - size);
}

void draft_add_number(struct draft *draft, unsigned argument, enum field_kind kind,
                      int64_t number) {
    draft_add(draft, argument, kind, &number, sizeof number);
}

struct field *draft_last(const struct draft *draft, unsigned argument, enum field_kind kind) {
    struct field *field = last_of(draft);
    return draft->last && field->argument == argument && field->kind == kind ? field : NULL;
}
