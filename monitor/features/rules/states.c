/* Plans a call's moves before it runs, and makes them once it has succeeded. */
#include "states.h"

#include <errno.h>
#include <linux/close_range.h>
#include <sched.h>

#include "verify/describe.h"

/* This is an open file whose close makes a move. */
struct tracked_file {
    uint32_t fd;
    uint64_t serial; /* This tells it from a later file with the same descriptor. */
    asc_move_set moves;
};

/* This is the state of one binding's machines in one group. */
struct machines {
    const struct asc_table *table;
    size_t index; /* This is the binding's position in the group. */
    struct asc_state state;
    ARRAY(struct tracked_file) files;
};

static uint64_t file_serial;

static void destroy_machines(void *data) {
    struct machines *all = data;
    for (size_t i = 0; i < MAX_BINDINGS; i++)
        ARRAY_FREE(&all[i].files);
    free(all);
}

static struct machines *machines_of(struct group *group, const struct binding *binding) {
    static struct attachment_key key = {.destroy = destroy_machines};
    struct machines *all = attachment_ensure(&group->attachments, &key, MAX_BINDINGS * sizeof *all);
    size_t index = (size_t)(binding - group->bindings);
    all[index].table = binding_table(binding);
    all[index].index = index;
    return &all[index];
}

static bool closes(const struct pending_call *pending_call, const struct tracked_file *file) {
    uint32_t first = (uint32_t)pending_call->call.arguments[0],
             second = (uint32_t)pending_call->call.arguments[1];
    if (file->serial >= pending_call->file_serial)
        return false;
    switch (pending_call->call.number) {
    case ASC_NR_close:
        return file->fd == first;
    case ASC_NR_dup2:
    case ASC_NR_dup3:
        return file->fd == second && first != second;
    case ASC_NR_close_range:
        return file->fd >= first && file->fd <= second &&
               !(pending_call->call.arguments[2] & CLOSE_RANGE_CLOEXEC);
    }
    return false;
}

/*
 * Changes `state` as the call's success would. Returns the move that it violates, or ASC_NO_MOVE.
 */
static uint32_t advance(const struct machines *machines, struct asc_state *state,
                        const struct pending_call *pending_call) {
    const struct asc_table *table = machines->table;
    asc_move_set moves = pending_call->progress[machines->index].moves;
    uint32_t violated = ASC_NO_MOVE;
    /* Each file that the call closes is one step. The call's own moves go with the first step. */
    for (size_t i = 0; i < machines->files.count; i++)
        if (closes(pending_call, &machines->files.items[i])) {
            uint32_t move = asc_step(table, state, moves | machines->files.items[i].moves);
            violated = moves ? move : violated;
            moves = 0;
        }
    return moves ? asc_step(table, state, moves) : violated;
}

static bool same_state(const struct asc_state *a, const struct asc_state *b) {
    return memcmp(a, b, offsetof(struct asc_state, turns)) == 0;
}

/* To a policy, making a process is `fork`, whichever call libc uses for it. */
static uint32_t number_for_moves(const struct asc_call *call) {
    bool forks = call->number == ASC_NR_clone && !(call->arguments[0] & CLONE_THREAD);
    return forks ? ASC_NR_fork : call->number;
}

static bool is_running(const struct pending_call *call) {
    return call && call->stage == RUNNING;
}

#define FOR_EACH_RUNNING_SIBLING(sibling, task)                                                    \
    FOR_EACH_MEMBER (sibling, (task)->group)                                                       \
        if (sibling != (task) && is_running(pending_call_find(sibling)))

/*
 * Returns a mask of the states that one machine can reach through the siblings' running calls, in
 * any order.
 */
static uint32_t possible_states(const struct task *task, const struct machines *machines,
                                size_t machine) {
    uint32_t found = 1u << machines->state.current[machine];
    for (uint32_t done = 0; found != done;) {
        uint8_t from = (uint8_t)__builtin_ctz(found & ~done);
        done |= 1u << from;
        FOR_EACH_RUNNING_SIBLING (sibling, task) {
            struct asc_state state = machines->state;
            state.current[machine] = from;
            advance(machines, &state, pending_call_find(sibling));
            found |= 1u << state.current[machine];
        }
    }
    return found;
}

/* Returns true if the verdict is the same, whichever of the siblings' running calls succeed. */
static bool is_certain(const struct task *task, const struct machines *machines,
                       bool is_violation) {
    const struct asc_table *table = machines->table;
    /* The counts of moves are lowest if all those calls fail, and highest if all succeed. */
    struct asc_state extremes[] = {machines->state, machines->state};
    FOR_EACH_RUNNING_SIBLING (sibling, task)
        for (uint32_t move = 0; move < table->header->move_count; move++)
            if (pending_call_find(sibling)->progress[machines->index].moves >> move & 1 &&
                extremes[1].taken[move] < table->moves[move].limit)
                extremes[1].taken[move]++;

    for (size_t machine = 0; machine < ASC_MAX_MACHINES; machine++)
        for (uint32_t left = possible_states(task, machines, machine); left; left &= left - 1)
            for (size_t i = 0; i < ASC_COUNT(extremes); i++) {
                struct asc_state state = extremes[i];
                state.current[machine] = (uint8_t)__builtin_ctz(left);
                if ((advance(machines, &state, pending_call_find(task)) != ASC_NO_MOVE) !=
                    is_violation)
                    return false;
            }
    return true;
}

enum state_verdict states_plan(struct task *task, const struct binding *binding,
                               const struct request *request, uint64_t caller,
                               struct refusal *refusal) {
    const struct machines *machines = machines_of(task->group, binding);
    const struct asc_table *table = machines->table;
    struct pending_call *pending_call = pending_call_find(task);
    struct progress *progress = &pending_call->progress[machines->index];
    pending_call->file_serial = ++file_serial;
    progress->moves = asc_moves_of(table, number_for_moves(&pending_call->call), caller,
                                   request->access_requests, request->count);
    if (request->count && request->access_requests[0].family == ASC_FAMILY_OPEN)
        progress->moves_of_closing =
            asc_moves_of(table, ASC_CLOSING, caller, request->access_requests, 1);

    struct asc_state alone = machines->state;
    uint32_t violated = advance(machines, &alone, pending_call);
    if (violated == ASC_NO_MOVE && same_state(&alone, &machines->state))
        return MAY_MOVE;
    bool is_violation = violated != ASC_NO_MOVE;
    if (!(table->header->flags & ASC_FLAG_AUDIT) && !is_certain(task, machines, is_violation))
        return MUST_WAIT;
    if (is_violation) {
        refusal->violation = ASC_VIOLATES_STATE;
        describe_state(&refusal->details, table, &machines->state, violated);
        *progress = (struct progress){0};
    }
    return is_violation ? MAY_NOT_MOVE : MAY_MOVE;
}

bool states_need_result(const struct task *task) {
    const struct pending_call *pending_call = pending_call_find(task);
    FOR_EACH_BINDING (binding, task->group) {
        const struct machines *machines = machines_of(task->group, binding);
        const struct progress *progress = &pending_call->progress[machines->index];
        if (progress->moves || progress->moves_of_closing)
            return true;
        FOR_EACH_IN_ARRAY (file, &machines->files)
            if (closes(pending_call, file))
                return true;
    }
    return false;
}

void states_commit(struct group *group, const struct pending_call *pending_call, int64_t result) {
    if (!asc_has_succeeded(pending_call->call.number, result))
        return;
    FOR_EACH_BINDING (binding, group) {
        struct machines *machines = machines_of(group, binding);
        advance(machines, &machines->state, pending_call);
        size_t kept = 0;
        FOR_EACH_IN_ARRAY (file, &machines->files)
            if (!closes(pending_call, file))
                machines->files.items[kept++] = *file;
        machines->files.count = kept;

        asc_move_set moves = pending_call->progress[machines->index].moves_of_closing;
        if (moves)
            ARRAY_APPEND(&machines->files, (struct tracked_file){.fd = (uint32_t)result,
                                                                 .serial = file_serial++,
                                                                 .moves = moves});
    }
}

void states_inherit(struct group *child, struct group *parent) {
    FOR_EACH_BINDING (binding, parent) {
        const struct machines *from = machines_of(parent, binding);
        struct machines *to = machines_of(child, &child->bindings[from->index]);
        to->state = from->state;
        FOR_EACH_IN_ARRAY (file, &from->files)
            ARRAY_APPEND(&to->files, *file);
    }
}

void states_after_exec(struct task *task) {
    FOR_EACH_BINDING (binding, task->group) {
        struct machines *machines = machines_of(task->group, binding);
        size_t kept = 0;
        FOR_EACH_IN_ARRAY (file, &machines->files) {
            struct stat status;
            if (lstat(proc_fd_path(task->tid, (int)file->fd).path, &status) < 0 && errno == ENOENT)
                asc_step(machines->table, &machines->state, file->moves);
            else
                machines->files.items[kept++] = *file;
        }
        machines->files.count = kept;
    }
}
