/*
 * Which policies apply to a process, besides its own sites. The rules and checks of a hardened
 * program stay with all of its descendants, whatever those execute. Each such program is a binding.
 */
#pragma once

#include "core/interception.h"
#include "core/rules.h"
#include "tasks.h"

#define FOR_EACH_BINDING(binding, group)                                                           \
    for (const struct binding *binding = (group)->bindings;                                        \
         binding < (group)->bindings + (group)->binding_count; binding++)

/* The ancestor is the image whose filter the whole tree inherits. */
void bindings_set_ancestor(struct image *image);
const struct image *bindings_ancestor(void);

static inline const struct asc_table *binding_table(const struct binding *binding) {
    return &binding->image->sealed.table;
}

/* Callers and states are about one program's code, so they don't bind others that it executes. */
static inline bool binding_is_own(const struct binding *binding, const struct task *task) {
    return image_has_same_seal(binding->image, task->image);
}

/* Does the image have rules, checks or `children` that don't bind the group yet? */
bool bindings_lack(const struct group *group, const struct image *image);
/* Does any binding have path or address rules? */
bool bindings_are_guarded(const struct group *group);
bool bindings_have_checks(const struct group *group);
/* Does the tracer, and not the kernel, enforce any binding's deep rules? */
bool bindings_are_traced(const struct group *group);
/*
 * Fails if the group has no room for the image, or if the image would lose its state in the kernel.
 */
bool bindings_can_take(const struct group *group, const struct image *image,
                       struct failure *failure);
/* A program that executes itself keeps the state that it had. */
void bindings_add(struct group *group, struct image *image);
/* `child` is a new group, which a member of `parent` has just made. */
void bindings_inherit(struct group *child, const struct group *parent);

/*
 * Returns the families that any binding inspects. `only_enforced` leaves out those in audit mode.
 */
uint32_t bindings_inspected(const struct group *group, bool only_enforced);
