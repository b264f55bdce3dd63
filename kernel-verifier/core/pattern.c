/* Matches a path against a pattern in one loop, so that the BPF verifier accepts the code. */
#include "pattern.h"

#include "bpf_compat.h"

/* Up to this many equal bytes are skipped in one step, since each step costs a call in eBPF. */
#define RUN 16

struct position {
    const char *pattern, *path;
};

/* Only the latest wildcard of each kind is retried: it can take whatever an earlier one could. */
struct match {
    struct position at;
    /* Matching resumes here if that wildcard must take one more byte. */
    struct position within_name, across_names;
    uint64_t is_found;
};

static bool ends_name(char byte) {
    return byte == '/' || byte == '\0';
}

static size_t plain_run(const char *pattern, const char *path) {
    size_t size = 0;
    while (size < RUN && pattern[size] == path[size] && pattern[size] > '*' &&
           pattern[size] != '\\' && pattern[size + 1] != '*')
        size++;
    return size;
}

static long match_on(uint32_t step, struct match *match) {
    (void)step;
    struct position *at = &match->at, *within = &match->within_name, *across = &match->across_names;
    size_t run = ASC_OPAQUE(within->path ? 0 : plain_run(ASC_AT(at->pattern), ASC_AT(at->path)));
    const char *pattern = ASC_AT(at->pattern += run), byte = *ASC_AT(at->path += run);
    bool is_escaped = pattern[0] == '\\' && pattern[1];
    if (pattern[0] == '/' && pattern[1] == '*' && pattern[2] == '*' && ends_name(pattern[3]) &&
        ends_name(byte)) {
        match->is_found = !pattern[3];
        at->pattern += 3, *across = *at, within->path = NULL;
    } else if (pattern[0] == '*') {
        at->pattern++, *within = *at;
    } else if ((is_escaped ? pattern[1] : pattern[0]) == byte) {
        match->is_found = !byte;
        at->pattern += 1 + is_escaped, at->path++;
        within->path = byte == '/' ? NULL : within->path;
    } else if (within->path && !ends_name(*ASC_AT(within->path))) {
        within->path++, *at = *within;
    } else if (across->path && *ASC_AT(across->path)) {
        across->path++, *at = *across, within->path = NULL;
    } else {
        return ASC_DONE;
    }
    return match->is_found ? ASC_DONE : ASC_NEXT;
}

bool asc_pattern_matches(const char *pattern, const char *path) {
    struct match match = {.at = {pattern, path}};
    ASC_REPEAT(path ? ASC_MATCH_STEPS : 0, match_on, match, match);
    return match.is_found;
}
