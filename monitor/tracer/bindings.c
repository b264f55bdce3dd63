/* Keeps each group's list of the hardened programs whose rules and checks apply to it. */
#include "bindings.h"

#include "admission/landlock.h"
#include "admission/service.h"

static const struct image *ancestor;

void bindings_set_ancestor(struct image *image) {
    ancestor = image_share(image);
}

const struct image *bindings_ancestor(void) {
    return ancestor;
}

/* For rules that are in the kernel, ascd makes the same choice. */
static bool stands_in(const struct group *group, const struct binding *binding,
                      const struct image *image) {
    return binding->image->has_rules_in_kernel == image->has_rules_in_kernel &&
           asc_stands_in(binding_table(binding), &image->sealed.table,
                         group->binding_count == MAX_BINDINGS);
}

bool bindings_lack(const struct group *group, const struct image *image) {
    FOR_EACH_BINDING (binding, group)
        if (image_has_same_seal(binding->image, image) || stands_in(group, binding, image))
            return false;
    return asc_has_deep_rules(image_header(image)) || image->has_rules_in_kernel ||
           image_header(image)->landlocked || image_header(image)->check_count ||
           image_header(image)->children || asc_traces_signals(image_header(image));
}

bool bindings_are_guarded(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (asc_is_guarded(binding_table(binding)->header))
            return true;
    return false;
}

bool bindings_have_checks(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (binding_table(binding)->header->check_count)
            return true;
    return false;
}

bool bindings_are_traced(const struct group *group) {
    FOR_EACH_BINDING (binding, group)
        if (asc_has_deep_rules(binding_table(binding)->header))
            return true;
    return false;
}

bool bindings_can_take(const struct group *group, const struct image *image,
                       struct failure *failure) {
    FOR_EACH_BINDING (binding, group)
        if (image_has_same_seal(binding->image, image) && binding->image->has_rules_in_kernel &&
            !image->has_rules_in_kernel)
            return fail(failure, "the program has executed itself, and ascd, which has its rules "
                                 "and state, doesn't answer; start ascd again");
    return group->binding_count < MAX_BINDINGS || !bindings_lack(group, image) ||
           fail(failure,
                "%d of its ancestors have rules or checks already, which is the limit; "
                "start it from outside their process tree",
                MAX_BINDINGS);
}

void bindings_add(struct group *group, struct image *image) {
    if (bindings_lack(group, image))
        group->bindings[group->binding_count++].image = image_share(image);
}

void bindings_inherit(struct group *child, const struct group *parent) {
    FOR_EACH_BINDING (binding, parent)
        child->bindings[child->binding_count++].image = image_share(binding->image);
}

uint32_t bindings_inspected(const struct group *group, bool only_enforced) {
    uint32_t families = 0;
    FOR_EACH_BINDING (binding, group) {
        const struct asc_header *header = binding_table(binding)->header;
        if (!only_enforced || !(header->flags & ASC_FLAG_AUDIT))
            families |= header->inspected;
    }
    return families;
}
