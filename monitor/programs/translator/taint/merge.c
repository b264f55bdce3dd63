/* Applies a summary to the taint map, and raises the alarms that its assertions call for. */
#include "summary.h"

static uint8_t values[FIRST_NODE + MAX_NODES];

const void *merge(const struct summary *summary) {
    values[TAINTED] = UINT8_MAX;
    const struct line *line = (const void *)(summary + 1);
    for (uint32_t i = 0; i < summary->line_count; i++, line++)
        __builtin_memcpy(&values[FIRST_LEAF + line->index * LINE],
                         map_at((uint64_t)line->number * LINE), LINE);

    const struct node *node = (const void *)line;
    for (uint32_t i = 0; i < summary->node_count; i++, node++)
        values[FIRST_NODE + i] = node->second < FIRST_LEAF
                                     ? any_of(&values[node->first], node->second)
                                     : values[node->first] | values[node->second];

    const struct assertion *assertion = (const void *)node;
    for (uint32_t i = 0; i < summary->assertion_count; i++, assertion++)
        if (values[assertion->value])
            raise_alarm(assertion->instruction);

    const struct outcome *outcome = (const void *)assertion;
    for (uint32_t i = 0; i < summary->outcome_count; i++, outcome++) {
        uint8_t *bytes = map_at(outcome->address);
        for (uint32_t j = 0, size = outcome->size, at = outcome->value; j < size; j++)
            bytes[j] = values[outcome->is_copy ? at + j : at];
    }
    return outcome;
}
