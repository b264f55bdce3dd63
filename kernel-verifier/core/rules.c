/* Matches access requests against a table's allowances, and steps its state machines. */
#include "rules.h"

#include "abi_x86_64.h"
#include "bpf_compat.h"
#include "pattern.h"

static bool in_network(const struct asc_clause *clause, const struct asc_access_request *request) {
    uint64_t ours[2], theirs[2], bits = clause->prefix_bits;
    __builtin_memcpy(ours, clause->host, sizeof ours);
    __builtin_memcpy(theirs, request->host, sizeof theirs);
    uint64_t high = __builtin_bswap64(ours[0] ^ theirs[0]);
    uint64_t low = __builtin_bswap64(ours[1] ^ theirs[1]);
    bool differs = bits > 64 ? high || low >> (128 - bits) : bits && high >> (64 - bits);
    return !differs && request->port >= clause->first_port && request->port <= clause->last_port;
}

static bool covers_object(const struct asc_table *table, const struct asc_clause *clause,
                          const struct asc_access_request *request) {
    const char *text = table->strings + clause->text;
    if (clause->kind == ASC_CLAUSE_NETWORK)
        return !request->name && in_network(clause, request);
    if (clause->kind == ASC_CLAUSE_CONSTANT)
        return asc_pattern_matches(text, request->spelling) &&
               (!request->spelling_may_differ ||
                asc_pattern_matches(table->strings + clause->literal, request->name));
    return clause->kind == ASC_CLAUSE_ANYTHING || asc_pattern_matches(text, request->name);
}

struct callers {
    const struct asc_span *spans;
    uint64_t caller, is_covered;
};

static long try_span(uint32_t i, struct callers *callers) {
    const struct asc_span *span = ASC_AT(&callers->spans[i]);
    callers->is_covered = callers->caller >= span->first && callers->caller <= span->last;
    return callers->is_covered ? ASC_DONE : ASC_NEXT;
}

static bool covers_caller(const struct asc_table *table, const struct asc_clause *clause,
                          uint64_t caller) {
    if (clause->span_count == 0 || caller == ASC_ANY_CALLER)
        return true;
    struct callers callers = {table->spans + clause->first_span, caller, false};
    ASC_REPEAT(clause->span_count, try_span, callers, callers.is_covered);
    return callers.is_covered;
}

struct search {
    const struct asc_table *table;
    const struct asc_access_request *request;
    bool only_constants;
    uint64_t missing;
};

static long try_allowance(uint32_t i, struct search *search) {
    const struct asc_clause *clause = ASC_AT(&search->table->allowances[i]);
    const struct asc_access_request *request = search->request;
    if (clause->families & request->family && clause->access & search->missing &&
        !(request->access & ASC_ACCESS_SUBTREE & ~clause->access) &&
        (!search->only_constants || clause->kind == ASC_CLAUSE_CONSTANT) &&
        covers_caller(search->table, clause, request->caller) &&
        covers_object(search->table, clause, request))
        search->missing &= ~clause->access;
    return search->missing ? ASC_NEXT : ASC_DONE;
}

static uint32_t missing_access(const struct asc_table *table,
                               const struct asc_access_request *request, bool only_constants) {
    const struct asc_header *header = ASC_AT(table->header);
    uint32_t subtree = request->access & ASC_ACCESS_SUBTREE;
    struct search search = {table, request, only_constants, request->access ^ subtree};
    if (!(request->family & header->restricted))
        return 0;
    ASC_REPEAT(header->allowance_count, try_allowance, search, search.missing);
    return search.missing ? (uint32_t)search.missing | subtree : 0;
}

uint32_t asc_missing_access(const struct asc_table *table,
                            const struct asc_access_request *request) {
    return missing_access(table, request, false);
}

static uint32_t missing_for_anyone_to_read(const struct asc_table *table,
                                           const struct asc_access_request *request) {
    const struct asc_access_request reading = {
        .family = ASC_FAMILY_OPEN,
        .access = ASC_ACCESS_READ | (request->access & ASC_ACCESS_SUBTREE),
        .name = request->name,
        .spelling = request->name,
        .caller = ASC_ANY_CALLER,
    };
    return asc_missing_access(table, &reading);
}

uint32_t asc_missing_to_move(const struct asc_table *table,
                             const struct asc_access_request *request,
                             const struct asc_access_request *to) {
    /* A constant is the program's own word that this file is meant to be moved. */
    if (!missing_access(table, request, true))
        return 0;
    /* Nothing says which of a directory's contents are readable there, or what will be learned. */
    bool exposes = request->access & ASC_ACCESS_SUBTREE ||
                   ASC_AT(table->header)->flags & ASC_FLAG_LEARN ||
                   !missing_for_anyone_to_read(table, to);
    return asc_missing_access(table, request) |
           (exposes ? missing_for_anyone_to_read(table, request) : 0);
}

struct replacing {
    const struct asc_table *table;
    char *link;
    struct asc_access_request request;
    uint64_t is_possible;
};

/* Tests whether the program may write the link itself, or a directory above it. */
static long try_prefix(uint32_t i, struct replacing *replacing) {
    char *end = ASC_AT(replacing->link + i), byte = *end;
    if (i > 0 && (byte == '/' || !byte)) {
        *end = '\0';
        replacing->is_possible = !asc_missing_access(replacing->table, &replacing->request);
        *end = byte;
    }
    return byte && !replacing->is_possible ? ASC_NEXT : ASC_DONE;
}

bool asc_may_replace(const struct asc_table *table, char *link) {
    uint32_t movers = ASC_AT(table->header)->restricted & ASC_MOVERS;
    struct replacing replacing = {
        table, link, {movers, ASC_ACCESS_WRITE, link, link, .caller = ASC_ANY_CALLER}, false};
    ASC_REPEAT(movers ? ASC_PAGE_SIZE : 0, try_prefix, replacing, replacing.is_possible);
    return replacing.is_possible;
}

struct matching {
    const struct asc_table *table;
    const struct asc_access_request *requests;
    uint32_t count, number;
    uint64_t caller;
    asc_move_set matched;
};

static long try_move(uint32_t i, struct matching *call) {
    const struct asc_move *move = ASC_AT(&call->table->moves[i]);
    const struct asc_clause *clause = ASC_AT(&call->table->move_clauses[i]);
    bool takes_anything = clause->kind == ASC_CLAUSE_ANYTHING;
    if (!(call->number == ASC_CLOSING ? move->closes && !takes_anything
                                      : asc_has_number(move->calls, call->number)) ||
        !covers_caller(call->table, clause, call->caller))
        return ASC_NEXT;
    bool covered = takes_anything && !clause->access;
    for (size_t at = 0; at < 2 && at < call->count && !covered; at++)
        covered = (!clause->access || clause->access & call->requests[at].access) &&
                  covers_object(call->table, clause, &call->requests[at]);
    call->matched |= (asc_move_set)covered << i;
    return ASC_NEXT;
}

asc_move_set asc_moves_of(const struct asc_table *table, uint32_t number, uint64_t caller,
                          const struct asc_access_request *requests, size_t count) {
    struct matching call = {table, requests, (uint32_t)count, number, caller, 0};
    ASC_REPEAT(ASC_AT(table->header)->move_count, try_move, call, call.matched);
    return call.matched;
}

struct stepping {
    const struct asc_table *table;
    struct asc_state *state;
    asc_move_set matched;
    struct {
        uint64_t moved; /* Each machine that has moved has its bit set. */
        uint64_t violated;
    } so_far;
};

static long take_move(uint32_t i, struct stepping *step) {
    const struct asc_move *move = ASC_AT(&step->table->moves[i]);
    uint32_t machine = move->machine % ASC_MAX_MACHINES;
    uint32_t *taken = &step->state->taken[i % ASC_MAX_MOVES];
    if (!(step->matched >> i & 1) || step->so_far.moved >> machine & 1 ||
        !(move->from_states >> step->state->current[machine] & 1) ||
        (move->limit && *taken >= move->limit))
        return ASC_NEXT;
    step->so_far.moved |= 1u << machine;
    step->state->turns[machine]++;
    *taken += move->limit > 0;
    if (move->to_state != ASC_SAME_STATE)
        step->state->current[machine] = (uint8_t)move->to_state;
    return ASC_NEXT;
}

static long find_violation(uint32_t i, struct stepping *step) {
    const struct asc_move *move = ASC_AT(&step->table->moves[i]);
    if (!(step->matched >> i & 1) || step->so_far.moved >> move->machine & 1 || move->closes)
        return ASC_NEXT;
    step->so_far.violated = i;
    return ASC_DONE;
}

uint32_t asc_step(const struct asc_table *table, struct asc_state *state, asc_move_set matched) {
    struct stepping step = {table, state, matched, {0, ASC_NO_MOVE}};
    ASC_REPEAT(ASC_AT(table->header)->move_count, take_move, step, step.so_far);
    ASC_REPEAT(ASC_AT(table->header)->move_count, find_violation, step, step.so_far);
    return (uint32_t)step.so_far.violated;
}
