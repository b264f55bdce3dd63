#include "secret.h"

#include "clone.h"

static bool has_found;

/* Only the tracer has the whole hash. */
static void suspect(uint64_t window, const struct hint *hint, uint64_t instruction) {
    static uint64_t innocent[2], check_of_innocent = UINT64_MAX;
    uint64_t words[2];
    memcpy(words, (const void *)window, sizeof words);
    if (has_found ||
        (hint->check == check_of_innocent && words[0] == innocent[0] && words[1] == innocent[1]))
        return;
    has_found = REQUEST(TELL_SUSPICION, window, hint->check, instruction);
    if (!has_found)
        innocent[0] = words[0], innocent[1] = words[1], check_of_innocent = hint->check;
}

static void scan_readable(uint64_t start, uint64_t end, uint64_t instruction) {
    for (const struct hint *hint = parameters.hints;
         hint < parameters.hints + parameters.hint_count; hint++) {
        const struct hint copy = *hint;
        for (uint64_t window = start, low, high; window + SECRET_SIZE <= end; window++) {
            memcpy(&low, (const char *)window, sizeof low);
            memcpy(&high, (const char *)window + sizeof low, sizeof high);
            uint64_t sum = low * copy.weights[0] + high * copy.weights[1];
            if (__builtin_expect(sum >> 32 == copy.value, false))
                suspect(window, hint, instruction);
        }
    }
}

void secret_scan(uint64_t start, uint64_t size, uint64_t instruction) {
    uint64_t end = start + size + SECRET_SIZE - 1;
    for (uint64_t from = start - (SECRET_SIZE - 1), to; from < end; from = to + ASC_PAGE_SIZE) {
        for (to = page_of(from); to < end && is_readable(to);)
            to += ASC_PAGE_SIZE;
        scan_readable(from, smaller(to, end), instruction);
    }
}

void secret_look_again(void) {
    has_found = false;
}
