#include "pattern.h"

/* Where to go on if a wildcard has to take one more byte. */
struct retry {
    const char *pattern, *path;
};

static bool ends_name(char byte) {
    return byte == '/' || byte == '\0';
}

static bool at_any_names(const char *pattern) {
    return pattern[0] == '/' && pattern[1] == '*' && pattern[2] == '*' && ends_name(pattern[3]);
}

/* Only the latest wildcard of each kind is ever retried: it can take whatever an earlier one could.
 */
bool asc_pattern_matches(const char *pattern, const char *path) {
    struct retry within_name = {0}, across_names = {0};
    for (uint32_t step = 0; step < ASC_MATCH_STEPS; step++) {
        const char *literal = pattern + (pattern[0] == '\\' && pattern[1]);
        if (at_any_names(pattern) && ends_name(*path)) {
            across_names = (struct retry){pattern += 3, path};
            within_name.path = NULL;
        } else if (*pattern == '*') {
            within_name = (struct retry){++pattern, path};
        } else if (*literal == *path) {
            if (*path == '\0')
                return true;
            if (*path == '/')
                within_name.path = NULL;
            pattern = literal + 1, path++;
        } else if (within_name.path && !ends_name(*within_name.path)) {
            pattern = within_name.pattern, path = ++within_name.path;
        } else if (across_names.path && *across_names.path) {
            pattern = across_names.pattern, path = ++across_names.path;
            within_name.path = NULL;
        } else {
            break;
        }
    }
    return false;
}
