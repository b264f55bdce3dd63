/* Checks the deep rules on small tables that are built in memory. */
#include <assert.h>
#include <string.h>

#include "core/address.h"
#include "core/interception.h"

static void test_a_path_needs_an_allowance_for_each_kind_of_access(void) {
    const struct asc_header header = {.restricted = ASC_FAMILY_OPEN, .allowance_count = 1};
    const struct asc_clause allowance = {
        .kind = ASC_CLAUSE_PATTERN, .families = ASC_FAMILY_OPEN, .access = ASC_ACCESS_READ};
    const struct asc_table table = {
        .header = &header, .allowances = &allowance, .strings = "/srv/**"};
    struct asc_access_request request = {
        .family = ASC_FAMILY_OPEN, .access = ASC_ACCESS_READ, .name = "/srv/a/b"};
    assert(asc_missing_access(&table, &request) == 0);
    request.access |= ASC_ACCESS_WRITE;
    assert(asc_missing_access(&table, &request) == ASC_ACCESS_WRITE);
    request.name = "/srv2";
    assert(asc_missing_access(&table, &request) == request.access);
    request.family = ASC_FAMILY_UNLINK;
    assert(asc_missing_access(&table, &request) == 0);
}

static bool may_connect(uint8_t third_byte, uint8_t port) {
    const struct asc_header header = {.restricted = ASC_FAMILY_CONNECT, .allowance_count = 1};
    /* This allows 10.0.0.0/23, port 80, as an IPv4-mapped network. */
    const struct asc_clause allowance = {.kind = ASC_CLAUSE_NETWORK,
                                         .families = ASC_FAMILY_CONNECT,
                                         .access = ASC_ACCESS_REACH,
                                         .host = {[10] = 0xff, 0xff, 10},
                                         .prefix_bits = 96 + 23,
                                         .first_port = 80,
                                         .last_port = 80};
    const struct asc_table table = {.header = &header, .allowances = &allowance, .strings = ""};
    const struct asc_address address = {.family = 2, .data = {0, port, 10, 0, third_byte, 7}};
    struct asc_access_request request = {.family = ASC_FAMILY_CONNECT};
    char name[sizeof address];
    assert(asc_read_address(&address, 16, true, &request, name) == ASC_ADDRESS_NETWORK);
    return asc_missing_access(&table, &request) == 0;
}

static void test_an_abstract_socket_is_named_as_ss_names_it(void) {
    const struct asc_address address = {.family = 1, .data = "\0a\0b"};
    struct asc_access_request request;
    char name[sizeof address];
    assert(asc_read_address(&address, 2 + 4, true, &request, name) == ASC_ADDRESS_NAMED);
    assert(strcmp(name, "@a@b") == 0);
}

static void test_a_move_is_violated_once_its_limit_is_reached(void) {
    const struct asc_header header = {.move_count = 1};
    const struct asc_move move = {.from_states = 1, .to_state = ASC_SAME_STATE, .limit = 2};
    const struct asc_table table = {.header = &header, .moves = &move};
    struct asc_state state = {0};
    assert(asc_step(&table, &state, 1) == ASC_NO_MOVE);
    assert(asc_step(&table, &state, 1) == ASC_NO_MOVE);
    assert(asc_step(&table, &state, 1) == 0);
    assert(asc_step(&table, &state, 0) == ASC_NO_MOVE);
}

static bool is_bypass_to_unmap(uint64_t start, uint64_t size) {
    const struct asc_call call = {.number = ASC_NR_munmap, .arguments = {start, size}};
    return asc_is_bypass(&(struct asc_header){.inspected = ASC_FAMILY_OPEN}, &call);
}

int main(void) {
    test_a_path_needs_an_allowance_for_each_kind_of_access();
    test_an_abstract_socket_is_named_as_ss_names_it();
    test_a_move_is_violated_once_its_limit_is_reached();
    assert(may_connect(1, 80) && !may_connect(2, 80) && !may_connect(1, 81));

    const uint64_t below = ASC_ARGUMENT_BUFFER_START - ASC_PAGE_SIZE;
    assert(!is_bypass_to_unmap(below, ASC_PAGE_SIZE) &&
           is_bypass_to_unmap(below, ASC_PAGE_SIZE + 1));
    assert(!is_bypass_to_unmap(ASC_ARGUMENT_BUFFER_END, ASC_PAGE_SIZE));
}
