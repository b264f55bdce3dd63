/* The deep rules that bind a process: those of each hardened program that it descends from. */
#pragma once

#include "core/rules.h"
#include "core/watch.h"
#include "tasks.h"

#define MAX_BINDINGS 4

/* An open file whose closing is a move. */
struct tracked_file {
    uint32_t fd;
    uint64_t serial; /* tells it from a later file with the same descriptor */
    asc_move_set moves;
};

struct binding {
    struct image *image;
    struct asc_state state;
    struct tracked_file *files;
    size_t file_count;
};

struct bindings {
    size_t count;
    struct binding items[MAX_BINDINGS];
};

#define FOR_EACH_BINDING(binding, group)                                                           \
    for (struct binding *binding = (group)->bindings ? (group)->bindings->items : NULL;            \
         binding && binding < (group)->bindings->items + (group)->bindings->count; binding++)

static inline const struct asc_table *binding_table(const struct binding *binding) {
    return &binding->image->sealed.table;
}

/* Callers and states are about one program's code, so they don't bind others that it executes. */
static inline bool binding_is_own(const struct binding *binding, const struct task *task) {
    return image_has_same_seal(binding->image, task->image);
}

/* Does the image have deep rules, Landlock's or checks that don't bind the group yet? */
bool bindings_lack(const struct group *group, const struct image *image);
/* Has any of them path or address rules? */
bool bindings_are_guarded(const struct group *group);
bool bindings_have_checks(const struct group *group);
/* Does the tracer check any of them itself? */
bool bindings_are_traced(const struct group *group);
bool bindings_can_take(const struct group *group, const struct image *image,
                       struct failure *failure);
/* A program that executes itself keeps the state that it had. */
void bindings_add(struct group *group, struct image *image);
void bindings_copy(struct group *to, const struct group *from);
void bindings_free(struct group *group);

/* The families that any binding inspects, or any that is not in audit mode. */
uint32_t bindings_inspected(const struct group *group, bool only_enforced);
