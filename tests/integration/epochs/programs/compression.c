/*
 * Checks that random taint logs give the same taint and alarms, whether they are applied record by
 * record or compressed and merged.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/translator/taint/summary.h"

#define MEMORY (4 << 20)
#define LONGEST_LOG 200000
#define SITES 4096

static struct world {
    uint8_t map[MEMORY + MAP_REACH];
    bool alarms[SITES];
    uint64_t first_alarm;
} sequential, parallel, *world;

uint8_t *map_at(uint64_t address) {
    return &world->map[address];
}

void raise_alarm(uint64_t instruction) {
    world->alarms[instruction] = true;
    world->first_alarm = world->first_alarm ? world->first_alarm : instruction;
}

static unsigned below(unsigned limit) {
    return (unsigned)random() % limit;
}

/* Each log has its own mix, from a few busy bytes to more lines than a summary holds. */
static struct style {
    unsigned reach, registers, largest_size_log, weights[ASSERT + 1], total;
} style;

static void choose_style(void) {
    style = (struct style){64u << below(16), 64u << below(6), below(7)};
    for (unsigned kind = 0; kind <= ASSERT; kind++)
        style.total += style.weights[kind] = below(kind == TAINT ? 3 : 100) + (kind == LOAD);
}

static struct record any_record(void) {
    unsigned kind = 0, size = 1u << below(style.largest_size_log + 1), reg = below(style.registers);
    for (unsigned lot = below(style.total); lot >= style.weights[kind]; kind++)
        lot -= style.weights[kind];
    uint64_t address = kind == ASSERT ? 1 + below(SITES - 1)
                       : below(3)     ? REGISTERS_END - 32 + below(style.reach)
                                      : below(style.registers);
    bool widens = size < 8 && kind >= LOAD && kind != STORE && kind != ASSERT && below(2);
    return make_record(kind, reg < VECTORS ? reg : reg / LANE * LANE, address, size, widens);
}

/* All segments are compressed before any is merged, as clones would. */
static void process_in_parallel(const struct record *log, size_t length) {
    char *summaries = malloc(LARGEST_SUMMARY + length * 1024), *end = summaries;
    for (const struct record *next = log; next < log + length;) {
        size_t left = (size_t)(log + length - next), segment = 1 + below(below(4) ? left : 50);
        end = compress((struct summary *)end, &next, next + (segment < left ? segment : left));
    }
    world = &parallel;
    for (const char *next = summaries; next < end;)
        next = merge((const struct summary *)next);
    free(summaries);
}

int main(int count, char **arguments) {
    static struct record log[LONGEST_LOG];
    unsigned with_alarms = 0, rounds = (unsigned)atoi(arguments[1]);
    for (unsigned seed = 1; seed <= rounds; seed++) {
        srandom(seed), choose_style();
        size_t length = 1 + below(seed % 25 ? 2u << below(11) : LONGEST_LOG);
        memset(&sequential, 0, sizeof sequential);
        for (unsigned left = below(style.reach) >> below(8); left > 0; left--)
            sequential.map[below(REGISTERS_END + style.reach)] = UINT8_MAX;
        parallel = sequential, world = &sequential;
        for (size_t i = 0; i < length; i++)
            record_apply(log[i] = any_record());
        process_in_parallel(log, length);
        if (memcmp(&sequential, &parallel, sizeof parallel) != 0) {
            printf("they differ for seed %u\n", seed);
            return 1;
        }
        with_alarms += sequential.first_alarm != 0;
    }
    printf("%u\n", with_alarms);
}
