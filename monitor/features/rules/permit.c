#include "permit.h"

#include "tracer/refuse.h"
#include "verify/describe.h"

static bool anyone_lets_replace(const struct group *group, char *name) {
    FOR_EACH_BINDING (binding, group)
        if (asc_may_replace(binding_table(binding), name))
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

static uint32_t missing_access(const struct asc_table *table, const struct request *request,
                               size_t index) {
    const struct asc_deed *deed = &request->deeds[index];
    return request->count == 2 && (index == 0 || request->exchanges)
               ? asc_missing_to_move(table, deed, &request->deeds[1 - index])
               : asc_missing_access(table, deed);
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
             .source = source_of_restriction(binding_table(binding), request->operation->family)},
        };
        if (missing && refuse(task, binding->image, &refusal))
            return false;
    }
    return true;
}
