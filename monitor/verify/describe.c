/* Formats the address, the state and the rule's source for a deep rule's refusal. */
#include "describe.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

void describe_network(char *text, const struct asc_access_request *request) {
    struct in6_addr host;
    memcpy(&host, request->host, sizeof host);
    char digits[INET6_ADDRSTRLEN];
    if (IN6_IS_ADDR_V4MAPPED(&host))
        sprintf(text, "%s:%u", inet_ntop(AF_INET, &host.s6_addr32[3], digits, sizeof digits),
                request->port);
    else
        sprintf(text, "[%s]:%u", inet_ntop(AF_INET6, &host, digits, sizeof digits), request->port);
}

const char *source_of_restriction(const struct asc_table *table, uint32_t families) {
    families &= table->header->restricted & ((1u << ASC_FAMILY_COUNT) - 1);
    return families ? table->strings + table->header->restricted_at[__builtin_ctz(families)] : NULL;
}

void describe_state(struct asc_details *details, const struct asc_table *table,
                    const struct asc_state *state, uint32_t move) {
    static char text[256];
    const char *name = table->strings + table->moves[move].state_names;
    for (unsigned i = state->current[table->moves[move].machine]; i > 0; i--)
        name = strchr(name, '\n') ? strchr(name, '\n') + 1 : "";
    uint32_t limit = table->moves[move].limit;
    snprintf(text, sizeof text,
             limit && state->taken[move] >= limit ? "%.*s, at the limit of %u" : "%.*s",
             (int)strcspn(name, "\n"), name, limit);
    details->state = text;
    details->source = table->strings + table->move_clauses[move].source;
}
