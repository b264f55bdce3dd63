/* Compares the fields of two calls, and recognises random temporary names. */
#include "compare.h"

#include <ctype.h>
#include <fcntl.h>

#include "canonical.h"
#include "core/operation.h"

/* Two random names differ in fewer letters than this about once in a million times. */
#define FEWEST_DIFFERENT_LETTERS 3
#define FEWEST_RANDOM_LETTERS 6
#define LOWEST_ADDRESS 0x10000
#define ARGUMENTS 6

/* A token that may be an address differs between the programs, and so is not compared. */
static bool may_be_address(const struct field *field) {
    return field->kind == FIELD_TOKEN && (uint64_t)number_in(field) >= LOWEST_ADDRESS;
}

static bool are_same_field(const struct field *a, const struct field *b) {
    return a->kind == b->kind && a->size == b->size &&
           (may_be_address(a) || may_be_address(b) || memcmp(a->bytes, b->bytes, a->size) == 0);
}

unsigned differing_arguments(const struct record *a, const struct record *b) {
    static struct draft first, second;
    unsigned differing = 0;
    if (a->size == b->size && memcmp(a + 1, b + 1, a->size) == 0)
        return 0;
    a = canonical_call(&first, a);
    b = canonical_call(&second, b);
    bool may_lack_field = may_have_filter_program(a) && may_have_filter_program(b);
    for (unsigned argument = 0; argument < ARGUMENTS; argument++) {
        const struct field *left = NULL, *right = NULL;
        do {
            left = next_field_of(a, left, argument);
            right = next_field_of(b, right, argument);
        } while (left && right && are_same_field(left, right));
        differing |= (unsigned)(may_lack_field ? left && right : left || right) << argument;
    }
    return differing;
}

bool are_same_call(const struct record *a, const struct record *b) {
    return a->number == b->number && !differing_arguments(a, b);
}

/*
 * Returns whether the call creates a new file or directory that only its owner may use, as mkstemp
 * and mkdtemp do.
 */
static bool makes_private_name(const struct record *call) {
    const struct asc_operation *operation = asc_operation_of(call->number);
    bool opens = operation->family == ASC_FAMILY_OPEN;
    int64_t flags = number_in(find_field(call, operation->flags));
    int64_t mode = number_in(find_field(call, operation->operands[0].position + 1u + opens));
    return !(mode & 077) &&
           (opens ? flags & O_CREAT && flags & O_EXCL : operation->family == ASC_FAMILY_MKDIR);
}

const struct field *temporary_name(const struct record *live, const struct record *second) {
    unsigned position = asc_operation_of(live->number)->operands[0].position;
    const struct field *a = find_field(live, position), *b = find_field(second, position);
    if (!makes_private_name(live) || live->number != second->number ||
        differing_arguments(live, second) != 1u << position || !a || !b || a->size != b->size)
        return NULL;
    /* The names must differ within one run of letters and digits, and nowhere else. */
    size_t first = 0, end, count = 0;
    while (first < a->size && a->bytes[first] == b->bytes[first])
        first++;
    while (first > 0 && isalnum((uint8_t)a->bytes[first - 1]))
        first--;
    for (end = first;
         end < a->size && isalnum((uint8_t)a->bytes[end]) && isalnum((uint8_t)b->bytes[end]); end++)
        count += a->bytes[end] != b->bytes[end];
    bool is_one_word = memcmp(a->bytes + end, b->bytes + end, a->size - end) == 0;
    return is_one_word && end - first >= FEWEST_RANDOM_LETTERS && count >= FEWEST_DIFFERENT_LETTERS
               ? a
               : NULL;
}
