/* Validates an untrusted table. Each check returns NULL, or a phrase that says what is wrong. */
#include "table.h"

#include "abi_x86_64.h"

static const char *check_objects(const struct asc_table *table) {
    for (uint32_t i = 0; i < table->header->object_count; i++) {
        const struct asc_object *object = &table->objects[i];
        if (object->path >= table->header->strings_size ||
            object->real_path >= table->header->strings_size)
            return "an object's path is out of bounds";
        if (object->kind > ASC_OBJECT_DETACHED || (object->kind == ASC_OBJECT_PROGRAM) != (i == 0))
            return "an object is of the wrong kind";
    }
    return NULL;
}

static const char *check_rules(const struct asc_rule *rules, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        if (rules[i].argument >= 6 || (rules[i].bits != 32 && rules[i].bits != 64))
            return "a rule names no argument";
        if (i > 0 && rules[i].argument < rules[i - 1].argument)
            return "rules are out of order";
    }
    return NULL;
}

static bool precedes(const struct asc_descriptor *a, const struct asc_descriptor *b) {
    if (a->object != b->object)
        return a->object < b->object;
    return a->site != b->site ? a->site < b->site : a->number < b->number;
}

static const char *check_descriptors(const struct asc_table *table) {
    const struct asc_header *header = table->header;
    for (uint32_t i = 0; i < header->descriptor_count; i++) {
        const struct asc_descriptor *descriptor = &table->descriptors[i];
        if (descriptor->object >= header->object_count)
            return "a descriptor names no object";
        if (asc_is_foreign(descriptor->number) && descriptor->number != ASC_ANY_NUMBER)
            return "a descriptor names no call";
        if (descriptor->rule_count > ASC_MAX_RULES ||
            (uint64_t)descriptor->first_rule + descriptor->rule_count > header->rule_count)
            return "a descriptor's rules are out of bounds";
        if (i > 0 && !precedes(descriptor - 1, descriptor))
            return "descriptors are out of order";
        const char *fault =
            check_rules(table->rules + descriptor->first_rule, descriptor->rule_count);
        if (fault)
            return fault;
    }
    return NULL;
}

static const char *check_clauses(const struct asc_table *table) {
    const struct asc_header *header = table->header;
    for (size_t i = 0; i < ASC_COUNT(header->restricted_at); i++)
        if (header->restricted_at[i] >= header->strings_size)
            return "a family's source is out of bounds";
    for (uint32_t i = 0; i < header->allowance_count + header->move_count; i++) {
        const struct asc_clause *clause = &table->allowances[i];
        if (clause->text >= header->strings_size || clause->literal >= header->strings_size ||
            clause->source >= header->strings_size ||
            (uint64_t)clause->first_span + clause->span_count > header->span_count)
            return "a clause is out of bounds";
        if (clause->kind > ASC_CLAUSE_NETWORK || clause->prefix_bits > 8 * sizeof clause->host)
            return "a clause is impossible";
    }
    for (uint32_t i = 0; i < header->move_count; i++) {
        const struct asc_move *move = &table->moves[i];
        if (move->machine >= ASC_MAX_MACHINES || move->state_names >= header->strings_size ||
            (move->to_state >= ASC_MAX_STATES && move->to_state != ASC_SAME_STATE))
            return "a move is out of bounds";
    }
    return NULL;
}

static bool is_list(const struct asc_table *table, uint32_t offset) {
    uint32_t size = table->header->strings_size, first = offset;
    while (offset < size && table->strings[offset])
        offset = (uint32_t)(asc_next_string(table->strings + offset) - table->strings);
    return offset < size && offset > first;
}

static const char *check_checks(const struct asc_table *table) {
    for (uint32_t i = 0; i < table->header->check_count; i++) {
        const struct asc_check *check = &table->checks[i];
        if (!is_list(table, check->command) ||
            (asc_scans_files(check) && !is_list(table, check->patterns)) ||
            check->resource >= table->header->strings_size ||
            check->source >= table->header->strings_size || check->timeout > ASC_MAX_TIMEOUT)
            return "a check is out of bounds";
    }
    return NULL;
}

/* The sum has 64 bits, so no 32-bit count can overflow it. */
static uint64_t size_by_counts(const struct asc_header *header) {
    return sizeof *header + header->object_count * sizeof(struct asc_object) +
           header->descriptor_count * sizeof(struct asc_descriptor) +
           header->rule_count * sizeof(struct asc_rule) +
           header->allowance_count * sizeof(struct asc_clause) +
           header->move_count * (sizeof(struct asc_clause) + sizeof(struct asc_move)) +
           header->span_count * sizeof(struct asc_span) +
           header->frame_count * sizeof(struct asc_frame) +
           header->check_count * sizeof(struct asc_check) + header->strings_size;
}

const char *asc_table_parse(struct asc_table *table, const void *bytes, size_t size) {
    if (size < sizeof(struct asc_seal) + sizeof(struct asc_header) || size > ASC_MAX_TABLE_SIZE)
        return "the table's size is impossible";
    const struct asc_header *header = (const void *)((const struct asc_seal *)bytes + 1);

    if (!asc_equal(header->magic, ASC_TABLE_MAGIC, sizeof header->magic))
        return "the table's magic is wrong";
    if (header->version != ASC_FORMAT_VERSION)
        return "the table's version is unknown";
    if (header->object_count == 0 || header->object_count > ASC_MAX_OBJECTS ||
        header->descriptor_count > ASC_MAX_DESCRIPTORS ||
        header->allowance_count > ASC_MAX_ALLOWANCES || header->move_count > ASC_MAX_MOVES ||
        header->check_count > ASC_MAX_CHECKS || header->worker_count > ASC_MAX_WORKERS)
        return "the table's counts are impossible";
    if (size - sizeof(struct asc_seal) != size_by_counts(header))
        return "the table's counts don't add up to its size";

    asc_table_lay_out(table, bytes, size);
    if (header->notes >= header->strings_size || header->key_box >= header->strings_size ||
        table->strings[header->strings_size - 1] != '\0')
        return "the table's strings are out of bounds";

    const char *fault = check_objects(table);
    fault = fault ? fault : check_descriptors(table);
    fault = fault ? fault : check_checks(table);
    return fault ? fault : check_clauses(table);
}
