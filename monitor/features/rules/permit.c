/* Asks the core which accesses a request lacks, and refuses the call if it lacks any. */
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
        struct destination *destination = &request->operands[i].destination;
        if (!request->operands[i].is_path)
            continue;
        bool is_own = destination->has_more_links;
        for (size_t next = 0; next < destination->links_size;
             next += strlen(destination->links + next) + 1)
            is_own = is_own || anyone_lets_replace(group, destination->links + next);
        if (is_own)
            request->access_requests[i].spelling = NULL;
        /* Whoever can replace the file itself gains nothing by replacing a link to it. */
        destination->is_unstable |=
            restricts_names(group) ? is_own && !anyone_lets_replace(group, destination->name)
                                   : is_own || (destination->link_replacer &&
                                                destination->link_replacer != destination->owner);
    }
}

static uint32_t missing_access(const struct asc_table *table, const struct request *request,
                               size_t index) {
    const struct asc_access_request *access_request = &request->access_requests[index];
    return request->count == 2 && (index == 0 || request->exchanges)
               ? asc_missing_to_move(table, access_request, &request->access_requests[1 - index])
               : asc_missing_access(table, access_request);
}

static void set_caller(struct request *request, uint64_t caller) {
    for (size_t i = 0; i < request->count; i++)
        request->access_requests[i].caller = caller;
}

bool permit_is_certain(const struct binding *binding, struct request *request, uint64_t caller) {
    set_caller(request, caller);
    for (size_t i = 0; i < request->count; i++)
        if (missing_access(binding_table(binding), request, i))
            return false;
    return true;
}

bool permit(struct task *task, const struct binding *binding, struct request *request,
            uint64_t caller) {
    set_caller(request, caller);
    for (size_t i = 0; i < request->count; i++) {
        uint32_t missing = missing_access(binding_table(binding), request, i);
        const struct refusal refusal = {
            .call = request->call,
            .violation = missing & ASC_ACCESS_REACH ? ASC_VIOLATES_ADDRESS : ASC_VIOLATES_PATH,
            .details.target = request->operands[i].name,
            .details.access = missing,
            .details.caller = caller,
            .details.source =
                source_of_restriction(binding_table(binding), request->operation->family),
        };
        if (missing && refuse(task, binding->image, &refusal))
            return false;
    }
    return true;
}
