/*
 * The second pass of compression. It marks the nodes that the assertions and the final map depend
 * on, and writes only those to the summary.
 */
#include "graph.h"

static struct outcome outcomes[MAX_LINES * LINE];
static bool is_line_needed[MAX_LINES];
/*
 * An entry is zero for a node that nothing needs. The sweep gives the other nodes their new
 * numbers.
 */
static value node_names[MAX_NODES];

static void mark(value first, unsigned count) {
    if (first >= FIRST_NODE)
        node_names[first - FIRST_NODE] = true;
    else if (first >= FIRST_LEAF)
        for (value line = (first - FIRST_LEAF) / LINE;
             line <= (first - FIRST_LEAF + count - 1) / LINE; line++)
            is_line_needed[line] = true;
}

static value renamed(value old) {
    return old >= FIRST_NODE ? node_names[old - FIRST_NODE] : old;
}

/* Adds the next byte to the last outcome, if it continues that outcome. Returns whether it did. */
static bool extend(struct outcome *last, uint64_t address, value next) {
    value first = last->value, size = last->size;
    bool is_next_leaf = first >= FIRST_LEAF && next < FIRST_NODE && next == first + size;
    if ((uint64_t)last->address + size != address || size == UINT16_MAX ||
        !(size == 1       ? is_next_leaf || next == first
          : last->is_copy ? is_next_leaf
                          : next == first))
        return false;
    last->size++;
    last->is_copy = is_next_leaf;
    return true;
}

static bool is_unchanged(uint32_t line) {
    value changes = 0;
    for (uint32_t i = 0; i < LINE; i++)
        changes |= graph.now[(size_t)line * LINE + i] ^ (FIRST_LEAF + line * LINE + i);
    return !changes;
}

static uint32_t list_outcomes(void) {
    uint32_t count = 0;
    for (uint32_t line = 0; line < graph.line_count; line++)
        for (uint32_t i = is_unchanged(line) ? LINE : 0; i < LINE; i++) {
            value now = graph.now[line * LINE + i];
            uint64_t address = graph.addresses[line] + i;
            if (now != FIRST_LEAF + line * LINE + i &&
                !(count && extend(&outcomes[count - 1], address, now)))
                outcomes[count++] = (struct outcome){
                    .address = address & 0xffffffffffff, .size = 1, .value = now & INT32_MAX};
        }
    return count;
}

static void mark_all(uint32_t outcome_count) {
    __builtin_memset(is_line_needed, 0, graph.line_count * sizeof *is_line_needed);
    __builtin_memset(node_names, 0, graph.node_count * sizeof *node_names);
    for (uint32_t i = 0; i < outcome_count; i++)
        mark(outcomes[i].value, outcomes[i].is_copy ? outcomes[i].size : 1);
    for (uint32_t i = 0; i < graph.assertion_count; i++)
        mark(graph.assertions[i].value, 1);
    /* A node only depends on older ones. */
    for (uint32_t i = graph.node_count; i-- > 0;)
        if (node_names[i]) {
            const struct node *node = &graph.nodes[i];
            mark(node->first, node->second < FIRST_LEAF ? node->second : 1);
            mark(node->second, 1);
        }
}

/* Drops repeated assertions. A loop makes many, and one alarm for each instruction is enough. */
static struct assertion *sweep_assertions(struct assertion *next) {
    struct assertion recent[256] = {0};
    for (uint32_t i = 0; i < graph.assertion_count; i++) {
        const struct assertion *each = &graph.assertions[i];
        struct assertion *seen = &recent[(each->instruction + each->value) % ASC_COUNT(recent)];
        if (seen->instruction != each->instruction || seen->value != each->value)
            *next++ =
                (struct assertion){.instruction = each->instruction, .value = renamed(each->value)};
        *seen = *each;
    }
    return next;
}

void *compress(struct summary *summary, const struct record **next, const struct record *end) {
    *next = graph_build(*next, end);
    *summary = (struct summary){.outcome_count = list_outcomes()};
    mark_all(summary->outcome_count);

    struct line *lines = (void *)(summary + 1);
    for (uint32_t i = 0; i < graph.line_count; i++)
        if (is_line_needed[i])
            lines[summary->line_count++] = (struct line){
                .number = graph.addresses[i] / LINE & 0xfffffffffff, .index = i % MAX_LINES};

    struct node *nodes = (void *)(lines + summary->line_count);
    for (uint32_t i = 0; i < graph.node_count; i++)
        if (node_names[i]) {
            node_names[i] = FIRST_NODE + summary->node_count;
            nodes[summary->node_count++] = (struct node){.first = renamed(graph.nodes[i].first),
                                                         .second = renamed(graph.nodes[i].second)};
        }

    struct assertion *assertions = (void *)(nodes + summary->node_count);
    summary->assertion_count = (uint32_t)(sweep_assertions(assertions) - assertions);

    struct outcome *outcome = (void *)(assertions + summary->assertion_count);
    for (uint32_t i = 0; i < summary->outcome_count; i++, outcome++) {
        *outcome = outcomes[i];
        outcome->value = renamed(outcomes[i].value) & INT32_MAX;
    }
    return outcome;
}
