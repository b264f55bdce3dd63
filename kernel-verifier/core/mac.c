/* Checks a table's tags, and so defines what each covers. rewriter/table/build.py makes them. */
#include "table.h"

bool asc_header_is_authentic(const struct asc_table *table, asc_mac *mac, const void *key) {
    /* This tag covers the whole table, so that two installs of one program can't be mixed. */
    const struct asc_bytes parts[] = {
        {ASC_HEADER_LABEL, sizeof ASC_HEADER_LABEL - 1},
        {ASC_AT(table->seal)->signature, ASC_SIGNATURE_SIZE},
        {ASC_AT(table->header), table->sealed_size},
    };
    uint8_t tag[ASC_TAG_SIZE];
    mac(key, parts, ASC_COUNT(parts), tag);
    return asc_equal(tag, ASC_AT(table->seal)->tag, sizeof tag);
}

bool asc_descriptor_is_authentic(const struct asc_table *table, uint32_t index, asc_mac *mac,
                                 const void *key) {
    const struct asc_descriptor *descriptor = ASC_AT(&table->descriptors[index]);
    const struct asc_rule *rules = ASC_AT(table->rules + descriptor->first_rule);
    const struct asc_bytes parts[] = {
        {ASC_DESCRIPTOR_LABEL, sizeof ASC_DESCRIPTOR_LABEL - 1},
        {&index, sizeof index},
        {ASC_AT(&table->objects[0])->digest, ASC_DIGEST_SIZE},
        {ASC_AT(&table->objects[descriptor->object])->digest, ASC_DIGEST_SIZE},
        {descriptor, offsetof(struct asc_descriptor, tag)},
        {rules, descriptor->rule_count * sizeof *rules},
    };
    uint8_t tag[ASC_TAG_SIZE];
    mac(key, parts, ASC_COUNT(parts), tag);
    return asc_equal(tag, descriptor->tag, sizeof tag);
}
