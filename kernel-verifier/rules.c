#include "rules.h"

#include "pattern.h"

static bool same_text(const char *a, const char *b) {
    for (size_t i = 0; i < ASC_PAGE_SIZE && a[i] == b[i]; i++)
        if (a[i] == '\0')
            return true;
    return false;
}

static bool in_network(const struct asc_clause *clause, const struct asc_deed *deed) {
    for (uint32_t bit = 0; bit < clause->prefix_bits; bit++)
        if ((clause->host[bit / 8] ^ deed->host[bit / 8]) & 0x80 >> bit % 8)
            return false;
    return deed->port >= clause->first_port && deed->port <= clause->last_port;
}

static bool covers_object(const struct asc_table *table, const struct asc_clause *clause,
                          const struct asc_deed *deed) {
    switch (clause->kind) {
    case ASC_CLAUSE_PATTERN:
        return deed->name && asc_pattern_matches(table->strings + clause->text, deed->name);
    case ASC_CLAUSE_CONSTANT:
        return deed->spelling && same_text(table->strings + clause->text, deed->spelling);
    case ASC_CLAUSE_NETWORK:
        return !deed->name && in_network(clause, deed);
    }
    return true;
}

static bool covers_caller(const struct asc_table *table, const struct asc_clause *clause,
                          uint64_t caller) {
    for (uint32_t i = 0; i < clause->span_count; i++) {
        const struct asc_span *span = &table->spans[clause->first_span + i];
        if (caller >= span->first && caller <= span->last)
            return true;
    }
    return clause->span_count == 0 || caller == ASC_ANY_CALLER;
}

uint32_t asc_missing_access(const struct asc_table *table, const struct asc_deed *deed) {
    uint32_t subtree = deed->access & ASC_ACCESS_SUBTREE;
    uint32_t missing = deed->family & table->header->restricted ? deed->access ^ subtree : 0;
    for (uint32_t i = 0; missing && i < table->header->allowance_count; i++) {
        const struct asc_clause *clause = &table->allowances[i];
        if (clause->families & deed->family && clause->access & missing &&
            (clause->access & subtree) == subtree && covers_caller(table, clause, deed->caller) &&
            covers_object(table, clause, deed))
            missing &= ~clause->access;
    }
    return missing ? missing | subtree : 0;
}

static uint32_t missing_for_anyone_to_read(const struct asc_table *table,
                                           const struct asc_deed *deed) {
    const struct asc_deed reading = {
        .family = ASC_FAMILY_OPEN,
        .access = ASC_ACCESS_READ | (deed->access & ASC_ACCESS_SUBTREE),
        .name = deed->name,
        .spelling = deed->name,
        .caller = ASC_ANY_CALLER,
    };
    return asc_missing_access(table, &reading);
}

uint32_t asc_access_gained(const struct asc_table *table, const struct asc_deed *from,
                           const struct asc_deed *to) {
    /* Nothing says which of a folder's contents are readable there, or what will be learned. */
    bool exposes = from->access & ASC_ACCESS_SUBTREE || table->header->flags & ASC_FLAG_LEARN ||
                   !missing_for_anyone_to_read(table, to);
    return exposes ? missing_for_anyone_to_read(table, from) : 0;
}

static bool covers_deed(const struct asc_table *table, const struct asc_clause *clause,
                        const struct asc_deed *deed) {
    return (!clause->access || clause->access & deed->access) && covers_object(table, clause, deed);
}

asc_move_set asc_moves_of(const struct asc_table *table, uint32_t number, uint64_t caller,
                          const struct asc_deed *deeds, size_t count) {
    asc_move_set matched = 0;
    for (uint32_t i = 0; i < table->header->move_count; i++) {
        const struct asc_clause *clause = &table->move_clauses[i];
        if (!asc_has_number(table->moves[i].calls, number) || !covers_caller(table, clause, caller))
            continue;
        bool covered = clause->kind == ASC_CLAUSE_ANYTHING && !clause->access;
        for (size_t deed = 0; deed < count; deed++)
            covered |= covers_deed(table, clause, &deeds[deed]);
        matched |= (asc_move_set)covered << i;
    }
    return matched;
}

asc_move_set asc_moves_of_closing(const struct asc_table *table, const struct asc_deed *opened) {
    asc_move_set matched = 0;
    for (uint32_t i = 0; i < table->header->move_count; i++)
        if (table->moves[i].closes && table->move_clauses[i].kind != ASC_CLAUSE_ANYTHING &&
            covers_deed(table, &table->move_clauses[i], opened))
            matched |= 1ull << i;
    return matched;
}

static bool is_possible(const struct asc_move *move, uint32_t current, uint32_t taken) {
    return move->from_states >> current & 1 && (!move->limit || taken < move->limit);
}

uint32_t asc_step(const struct asc_table *table, struct asc_state *state, asc_move_set matched) {
    uint32_t moved = 0; /* a bit for each machine */
    for (uint32_t i = 0; i < table->header->move_count; i++) {
        const struct asc_move *move = &table->moves[i];
        if (!(matched >> i & 1) || moved >> move->machine & 1 ||
            !is_possible(move, state->current[move->machine], state->taken[i]))
            continue;
        moved |= 1u << move->machine;
        state->taken[i] += move->limit > 0;
        if (move->to_state != ASC_SAME_STATE)
            state->current[move->machine] = (uint8_t)move->to_state;
    }
    for (uint32_t i = 0; i < table->header->move_count; i++)
        if (matched >> i & 1 && !(moved >> table->moves[i].machine & 1) && !table->moves[i].closes)
            return i;
    return ASC_NO_MOVE;
}
