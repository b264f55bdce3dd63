/* Scans memory for the secrets with a cheap hash, and lets the tracer confirm each match. */
#include "secret.h"

#include "clone.h"

static bool has_found;

/* Only the tracer has the secret's full hash. The last rejected value is kept, to save requests. */
static void report_candidate(uint64_t candidate, const struct hint *hint, uint64_t instruction) {
    static uint64_t rejected[2], check_of_rejected = UINT64_MAX;
    uint64_t words[2];
    memcpy(words, (const void *)candidate, sizeof words);
    if (has_found ||
        (hint->check == check_of_rejected && words[0] == rejected[0] && words[1] == rejected[1]))
        return;
    has_found = REQUEST(TELL_SUSPICION, candidate, hint->check, instruction);
    if (!has_found) {
        rejected[0] = words[0];
        rejected[1] = words[1];
        check_of_rejected = hint->check;
    }
}

static void scan_readable(uint64_t start, uint64_t end, uint64_t instruction) {
    for (const struct hint *hint = parameters.hints;
         hint < parameters.hints + parameters.hint_count; hint++) {
        const struct hint copy = *hint;
        for (uint64_t candidate = start, low, high; candidate + SECRET_SIZE <= end; candidate++) {
            memcpy(&low, (const char *)candidate, sizeof low);
            memcpy(&high, (const char *)candidate + sizeof low, sizeof high);
            uint64_t sum = low * copy.weights[0] + high * copy.weights[1];
            if (__builtin_expect(sum >> 32 == copy.value, false))
                report_candidate(candidate, hint, instruction);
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

void secret_resume_scanning(void) {
    has_found = false;
}
