/* Parses the table of a hardened file, and checks its tags. */
#pragma once

#include "asc_format.h"
#include "bpf_compat.h"

/* These fields point into the bytes that were parsed. */
struct asc_table {
    const struct asc_seal *seal;
    const struct asc_header *header;
    size_t sealed_size; /* This counts from the header to the end. */
    const struct asc_object *objects;
    const struct asc_descriptor *descriptors;
    const struct asc_rule *rules;
    const struct asc_clause *allowances;
    const struct asc_clause *move_clauses;
    const struct asc_move *moves;
    const struct asc_span *spans;
    const struct asc_frame *frames;
    const struct asc_check *checks;
    const char *strings;
};

/* Sets the pointers from the header's counts, without checking them. */
static inline void asc_table_lay_out(struct asc_table *table, const void *bytes, size_t size) {
    table->seal = bytes;
    table->sealed_size = size - sizeof(struct asc_seal);
    const struct asc_header *header = ASC_AT(table->header = (const void *)(table->seal + 1));
    table->objects = (const void *)(table->header + 1);
    table->descriptors = (const void *)(table->objects + header->object_count);
    table->rules = (const void *)(table->descriptors + header->descriptor_count);
    table->allowances = (const void *)(table->rules + header->rule_count);
    table->move_clauses = table->allowances + header->allowance_count;
    table->moves = (const void *)(table->move_clauses + header->move_count);
    table->spans = (const void *)(table->moves + header->move_count);
    table->frames = (const void *)(table->spans + header->span_count);
    table->checks = (const void *)(table->frames + header->frame_count);
    table->strings = (const void *)(table->checks + header->check_count);
}

/* An unsealed table has a checksum in the place of its tags, and names no libraries. */
static inline bool asc_is_unsealed(const struct asc_header *header) {
    return header->flags & ASC_FLAG_UNSEALED;
}

/* Returns the next string of a list. An empty string ends the list. */
static inline const char *asc_next_string(const char *string) {
    while (*string++) {
    }
    return string;
}

/*
 * Parses untrusted, 8-byte aligned bytes. Returns what is wrong, or NULL if every index and offset
 * in the table is in bounds.
 */
const char *asc_table_parse(struct asc_table *table, const void *bytes, size_t size);

struct asc_bytes {
    const void *start;
    size_t size;
};

/*
 * Computes keyed BLAKE2b over the parts in order. The caller supplies it, since the core has no
 * library.
 */
typedef void asc_mac(const void *key, const struct asc_bytes *parts, size_t count,
                     uint8_t tag[ASC_TAG_SIZE]);

bool asc_header_is_authentic(const struct asc_table *table, asc_mac *mac, const void *key);
bool asc_descriptor_is_authentic(const struct asc_table *table, uint32_t index, asc_mac *mac,
                                 const void *key);

/* A check that scans no files runs in clones of the program. */
static inline bool asc_scans_files(const struct asc_check *check) {
    return check->occasions & (ASC_WHEN_OPEN | ASC_WHEN_CLOSE);
}
