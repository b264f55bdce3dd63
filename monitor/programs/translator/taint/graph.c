/* Runs taint records symbolically, to build the graph of the unions that they compute. */
#include "graph.h"

#define INLINE static inline __attribute__((always_inline))
#define GOLDEN_RATIO 0x9e3779b97f4a7c15
#define BUCKET_BITS 14
/* A new union is sought this deep in its operand, because a loop adds the same few values again. */
#define SEARCH_DEPTH 4
#define BATCH 64 /* the number of records between two checks for room */

#define QUAD 4
typedef value quad
    __attribute__((vector_size(QUAD * sizeof(value)), aligned(sizeof(value)), may_alias));
typedef float floats __attribute__((vector_size(sizeof(quad))));

struct graph graph;

/*
 * Hash tables of the lines, with chaining, and of the nodes, without. A node that loses its bucket
 * is made again when it is needed.
 */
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

/*
 * Returns the values from `address` to the end of its line. The registers' lines come first and are
 * in no chain, so zero can end a chain.
 */
INLINE value *values_at(uint64_t address) {
    if (address < REGISTERS_END)
        return &graph.now[address];
    uint64_t start = address / LINE * LINE;
    uint16_t *first = &first_lines[bucket_of(start)];
    uint32_t line = *first;
    while (line && graph.addresses[line] != start)
        line = next_lines[line];
    if (!line) {
        line = add_line(start);
        next_lines[line] = *first;
        *first = (uint16_t)line;
    }
    return &graph.now[line * LINE + address % LINE];
}

static value node_of(value first, value second) {
    uint32_t *latest = &latest_nodes[bucket_of((uint64_t)first << 32 | second)];
    const struct node *known = &graph.nodes[*latest];
    if (*latest >= graph.node_count || known->first != first || known->second != second) {
        *latest = graph.node_count++;
        graph.nodes[*latest] = (struct node){.first = first, .second = second};
    }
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

/* Loads four values. If `size` is only one or two, the rest are CLEAN. */
INLINE quad quad_at(const value *values, unsigned size) {
    return size >= QUAD ? *(const quad *)values : (quad){values[0], size > 1 ? values[1] : CLEAN};
}

INLINE bool is_all_set(quad truths) {
    return __builtin_ia32_movmskps((floats)truths) == 0xf;
}

/*
 * Returns the union of the values. Nearly always they are all one value or CLEAN, or they are
 * consecutive leaves from a word that has just been loaded.
 */
INLINE value unite_all(const value *values, unsigned size) {
    value first = values[0];
    quad are_alike = ~(quad){0}, are_in_a_row = are_alike;
    for (unsigned at = 0; at < size; at += QUAD) {
        quad each = quad_at(values + at, size);
        are_alike &= (quad)((each == first) | (each == CLEAN));
        are_in_a_row &= (quad)(each == first + at + (quad){0, 1, 2, 3});
    }
    if (is_all_set(are_alike))
        return first;
    return is_all_set(are_in_a_row) && first >= FIRST_LEAF && first + size <= FIRST_NODE
               ? node_of(first, size)
               : unite_unlike(values, size);
}

/* The values that a record writes. The last quad may be used only in part. */
struct result {
    quad quads[WIDEST / QUAD];
};

INLINE void fill(struct result *result, value each, unsigned size) {
    for (unsigned at = 0; at < size; at += QUAD)
        result->quads[at / QUAD] =
            (quad){each, size > 1 ? each : CLEAN, size > 2 ? each : CLEAN, size > 2 ? each : CLEAN};
}

INLINE void copy(struct result *result, const value *values, unsigned size) {
    for (unsigned at = 0; at < size; at += QUAD)
        result->quads[at / QUAD] = quad_at(values + at, size);
}

INLINE void add(struct result *result, const value *reg, const value *other, unsigned size) {
    for (unsigned at = 0; at < size; at += QUAD) {
        quad a = quad_at(reg + at, size), b = quad_at(other + at, size), sum = a | b;
        if (!is_all_set((quad)((a == b) | (a == CLEAN) | (b == CLEAN))))
            for (unsigned i = 0; i < QUAD; i++)
                sum[i] = i && a[i] == a[i - 1] && b[i] == b[i - 1] ? sum[i - 1] : unite(a[i], b[i]);
        result->quads[at / QUAD] = sum;
    }
}

INLINE void put(value *values, const struct result *result, unsigned size, bool widens) {
    if (size < sizeof(uint64_t) && widens) {
        *(quad *)values = result->quads[0];
        *(quad *)(values + QUAD) = (quad){CLEAN};
    } else
        __builtin_memcpy(values, result, size * sizeof *values);
}

static void copy_across_lines(value *values, uint64_t address, unsigned size, bool is_store) {
    for (unsigned done = 0, piece; done < size; done += piece) {
        value *there = values_at(address + done);
        piece = LINE - (unsigned)((address + done) % LINE);
        piece = piece < size - done ? piece : size - done;
        for (unsigned i = 0; i < piece; i++)
            if (is_store)
                there[i] = values[done + i];
            else
                values[done + i] = there[i];
    }
}

/*
 * Applies one record to the graph. Inlined for each kind and size, it shrinks to a few vector
 * instructions.
 */
INLINE void follow(struct record record, enum record_kind kind, unsigned size) {
    value *reg = &graph.now[register_in(record)], apart[WIDEST];
    uint64_t address = record.address;
    if (kind == ASSERT) {
        value any = unite_all(reg, size);
        if (any != CLEAN)
            graph.assertions[graph.assertion_count++] =
                (struct assertion){.instruction = address, .value = any};
        return;
    }
    bool changes_other = kind == CLEAR || kind == TAINT || kind == STORE;
    bool is_in_a_row = address + size <= REGISTERS_END || address % LINE + size <= LINE;
    value *other = is_in_a_row ? values_at(address) : apart;
    if (!is_in_a_row && !changes_other)
        copy_across_lines(apart, address, size, false);

    struct result result;
    if (kind == CLEAR || kind == TAINT)
        fill(&result, kind == TAINT ? TAINTED : CLEAN, size);
    else if (kind == LOAD || kind == STORE)
        copy(&result, kind == LOAD ? other : reg, size);
    else if (kind == ADD)
        add(&result, reg, other, size);
    else
        fill(&result, unite(unite_all(other, size), kind == MIX ? unite_all(reg, size) : CLEAN),
             size);
    put(changes_other ? other : reg, &result, size, !changes_other && record.widens);

    if (!is_in_a_row && changes_other)
        copy_across_lines(apart, address, size, true);
}

INLINE bool has_room(void) {
    return graph.line_count + BATCH * (WIDEST / LINE + 1) <= MAX_LINES &&
           graph.node_count + BATCH * 4 * WIDEST <= MAX_NODES &&
           graph.assertion_count + BATCH <= MAX_ASSERTIONS;
}

const struct record *graph_build(const struct record *next, const struct record *end) {
    graph.line_count = graph.node_count = graph.assertion_count = 0;
    __builtin_memset(first_lines, 0, sizeof first_lines);
    for (uint64_t address = 0; address < REGISTERS_END; address += LINE)
        add_line(address);
    for (size_t done = 0; next < end && (done % BATCH || has_room()); next++, done++)
        switch (next->size_log << 3 | next->kind) {
            /* clang-format off */
#define CASE(kind, size_log) case size_log << 3 | kind: follow(*next, kind, 1 << size_log); break;
#define CASES(kind) CASE(kind, 0) CASE(kind, 1) CASE(kind, 2) CASE(kind, 3) \
                    CASE(kind, 4) CASE(kind, 5) CASE(kind, 6)
            CASES(CLEAR) CASES(TAINT) CASES(LOAD) CASES(STORE)
            CASES(ADD) CASES(SPREAD) CASES(MIX) CASES(ASSERT)
            /* clang-format on */
        }
    return next;
}
