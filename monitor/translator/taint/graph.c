#include "graph.h"

#define INLINE static inline __attribute__((always_inline))
#define GOLDEN_RATIO 0x9e3779b97f4a7c15
#define BUCKET_BITS 14
/* How far a union looks down another for itself. A loop adds the same few values again. */
#define SEARCH_DEPTH 4

struct graph graph;

/* Chains of lines, and the latest node, by their hashes. A node that is forgotten is made again. */
static uint16_t first_lines[1 << BUCKET_BITS], next_lines[MAX_LINES];
static uint32_t latest_nodes[1 << BUCKET_BITS];

INLINE size_t bucket_of(uint64_t key) {
    return key * GOLDEN_RATIO >> (64 - BUCKET_BITS);
}

INLINE uint32_t add_line(uint64_t address) {
    uint32_t line = graph.line_count++;
    graph.addresses[line] = address;
    for (uint32_t i = 0; i < LINE; i++)
        graph.now[(size_t)line * LINE + i] = FIRST_LEAF + line * LINE + i;
    return line;
}

/* Good to the end of its line. The registers' lines come first, so zero can end a chain. */
INLINE value *values_at(uint64_t address) {
    if (address < REGISTERS_END)
        return &graph.now[address];
    uint64_t start = address / LINE * LINE;
    uint16_t *first = &first_lines[bucket_of(start)];
    uint32_t line = *first;
    while (line && graph.addresses[line] != start)
        line = next_lines[line];
    if (!line) {
        next_lines[line = add_line(start)] = *first;
        *first = (uint16_t)line;
    }
    return &graph.now[line * LINE + address % LINE];
}

static value node_of(value first, value second) {
    uint32_t *latest = &latest_nodes[bucket_of((uint64_t)first << 32 | second)];
    const struct node *known = &graph.nodes[*latest];
    if (*latest >= graph.node_count || known->first != first || known->second != second)
        graph.nodes[ *latest = graph.node_count++] = (struct node){first, second};
    return FIRST_NODE + *latest;
}

static value unite_unknown(value older, value newer) {
    value part = newer;
    for (int depth = 0; depth < SEARCH_DEPTH && part >= FIRST_NODE; depth++) {
        const struct node *node = &graph.nodes[part - FIRST_NODE];
        if (node->first == older || node->second == older)
            return newer;
        part = node->second;
    }
    return node_of(older, newer);
}

INLINE value unite(value a, value b) {
    value older = a < b ? a : b, newer = a < b ? b : a;
    return older == CLEAN || older == newer ? newer
           : older == TAINTED               ? TAINTED
                                            : unite_unknown(older, newer);
}

static value unite_unlike(const value *values, unsigned size) {
    value all = CLEAN;
    for (unsigned at = 0, run; at < size; at += run) {
        value first = values[at];
        for (run = 1; at + run < size && first >= FIRST_LEAF && first + run < FIRST_NODE &&
                      values[at + run] == first + run;)
            run++;
        all = unite(all, run > 1 ? node_of(first, run) : first);
    }
    return all;
}

INLINE value unite_all(const value *values, unsigned size) {
    value unlike = 0;
    for (unsigned i = 0; i < size; i++)
        unlike |= values[i] ^ values[0];
    return unlike ? unite_unlike(values, size) : values[0];
}

INLINE void fill(value *values, value each, unsigned size) {
    for (unsigned i = 0; i < size; i++)
        values[i] = each;
}

INLINE void change_register(struct record record, value *reg, const value *other, unsigned size) {
    value result[WIDEST];
    if (record.kind == LOAD)
        __builtin_memcpy(result, other, size * sizeof *result);
    else if (record.kind == ADD)
        for (unsigned i = 0; i < size; i++)
            result[i] = unite(reg[i], other[i]);
    else
        fill(result, unite(unite_all(other, size), record.kind == MIX ? unite_all(reg, size) : 0),
             size);
    if (size < sizeof(uint64_t) && record.widens)
        fill(reg, CLEAN, sizeof(uint64_t));
    __builtin_memcpy(reg, result, size * sizeof *result);
}

INLINE void change_other(struct record record, const value *reg, value *other, unsigned size) {
    value result[WIDEST];
    if (record.kind == STORE)
        __builtin_memcpy(result, reg, size * sizeof *result);
    else
        fill(result, record.kind == TAINT ? TAINTED : CLEAN, size);
    __builtin_memcpy(other, result, size * sizeof *result);
}

static void copy_across_lines(value *values, uint64_t address, unsigned size, bool is_store) {
    for (unsigned done = 0, piece; done < size; done += piece) {
        value *there = values_at(address + done);
        piece = LINE - (unsigned)((address + done) % LINE);
        piece = piece < size - done ? piece : size - done;
        for (unsigned i = 0; i < piece; i++)
            *(is_store ? &there[i] : &values[done + i]) = is_store ? values[done + i] : there[i];
    }
}

/* Inlined for each size, which turns its loops into a few vector instructions. */
INLINE void follow(struct record record, unsigned size) {
    value *reg = &graph.now[register_in(record)], apart[WIDEST];
    uint64_t address = record.address;
    if (record.kind == ASSERT) {
        value any = unite_all(reg, size);
        if (any != CLEAN)
            graph.assertions[graph.assertion_count++] = (struct assertion){address, any};
        return;
    }
    bool is_in_a_row = address + size <= REGISTERS_END || address % LINE + size <= LINE;
    value *other = is_in_a_row ? values_at(address) : apart;
    if (record.kind == CLEAR || record.kind == TAINT || record.kind == STORE) {
        change_other(record, reg, other, size);
        if (!is_in_a_row)
            copy_across_lines(apart, address, size, true);
    } else {
        if (!is_in_a_row)
            copy_across_lines(apart, address, size, false);
        change_register(record, reg, other, size);
    }
}

INLINE bool has_room(void) {
    return graph.line_count + WIDEST / LINE < MAX_LINES &&
           graph.node_count + 4 * WIDEST < MAX_NODES && graph.assertion_count < MAX_ASSERTIONS;
}

const struct record *graph_build(const struct record *next, const struct record *end) {
    graph.line_count = graph.node_count = graph.assertion_count = 0;
    __builtin_memset(first_lines, 0, sizeof first_lines);
    for (uint64_t address = 0; address < REGISTERS_END; address += LINE)
        add_line(address);
    for (; next < end && has_room(); next++)
        switch (next->size_log) {
#define FOR_SIZE(size_log)                                                                         \
    case size_log:                                                                                 \
        follow(*next, 1 << size_log);                                                              \
        break;
            FOR_SIZE(0) FOR_SIZE(1) FOR_SIZE(2) FOR_SIZE(3) FOR_SIZE(4) FOR_SIZE(5) FOR_SIZE(6)
        }
    return next;
}
