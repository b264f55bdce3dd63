#include "permit.h"

#include "refuse.h"

const char *permit_source(const struct binding *binding, uint32_t families) {
    const struct asc_table *table = binding_table(binding);
    families &= table->header->restricted & ((1u << ASC_FAMILY_COUNT) - 1);
    return families ? table->strings + table->header->restricted_at[__builtin_ctz(families)] : NULL;
}

static bool may_replace(const struct asc_table *table, const char *link) {
    char name[PATH_MAX];
    struct asc_deed deed = {.access = ASC_ACCESS_WRITE,
                            .name = strcpy(name, link),
                            .spelling = name,
                            .caller = ASC_ANY_CALLER};
    /* Itself, or a folder above it. */
    for (char *end = name + strlen(name); end && end > name; end = strrchr(name, '/')) {
        *end = '\0';
        for (uint32_t families = table->header->restricted & ASC_MOVERS; families;
             families &= families - 1) {
            deed.family = families & -families;
            if (!asc_missing_access(table, &deed))
                return true;
        }
    }
    return false;
}

static bool anyone_lets_replace(const struct group *group, const char *name) {
    FOR_EACH_BINDING (binding, group)
        if (may_replace(binding_table(binding), name))
            return true;
    return false;
}

static bool restricts_names(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (binding_table(binding)->header->restricted & ASC_FAMILY_OPEN)
            return true;
    return false;
}

void permit_distrust_own_links(const struct group *group, struct request *request) {
    for (size_t i = 0; i < request->count; i++) {
        struct destination *at = &request->subjects[i].destination;
        if (!request->subjects[i].is_path)
            continue;
        bool is_own = at->has_more_links;
        for (size_t next = 0; next < at->links_size; next += strlen(at->links + next) + 1)
            is_own = is_own || anyone_lets_replace(group, at->links + next);
        if (is_own)
            request->deeds[i].spelling = NULL;
        /* Whoever can replace the file itself gains nothing by replacing a link to it. */
        at->is_unsettled |= restricts_names(group)
                                ? is_own && !anyone_lets_replace(group, at->name)
                                : is_own || (at->link_keeper && at->link_keeper != at->owner);
    }
}

/* A constant is the program's own word that this file is meant to be moved. */
static bool is_constant(const struct asc_table *table, struct asc_deed deed) {
    deed.name = NULL;
    return deed.spelling && !asc_missing_access(table, &deed);
}

static uint32_t missing_access(const struct asc_table *table, const struct request *request,
                               size_t index) {
    const struct asc_deed *deed = &request->deeds[index];
    uint32_t missing = asc_missing_access(table, deed);
    bool gets_new_name = request->count == 2 && (index == 0 || request->exchanges);
    if (gets_new_name && deed->family & table->header->restricted && !is_constant(table, *deed))
        missing |= asc_access_gained(table, deed, &request->deeds[1 - index]);
    return missing;
}

bool permit(struct task *task, const struct binding *binding, struct request *request,
            uint64_t caller) {
    for (size_t i = 0; i < request->count; i++)
        request->deeds[i].caller = caller;
    for (size_t i = 0; i < request->count; i++) {
        uint32_t missing = missing_access(binding_table(binding), request, i);
        const struct refusal refusal = {
            request->call,
            missing & ASC_ACCESS_REACH ? ASC_VIOLATES_ADDRESS : ASC_VIOLATES_PATH,
            {.target = request->subjects[i].name,
             .access = missing,
             .caller = caller,
             .source = permit_source(binding, request->operation->family)},
        };
        if (missing && refuse(task, binding->image, &refusal))
            return false;
    }
    return true;
}
