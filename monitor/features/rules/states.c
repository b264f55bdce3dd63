#include "states.h"

#include <errno.h>
#include <linux/close_range.h>
#include <sched.h>
#include <stdio.h>

#include "verify/describe.h"

static uint64_t file_serial;

static bool closes(const struct errand *errand, const struct tracked_file *file) {
    uint32_t first = (uint32_t)errand->call.arguments[0],
             second = (uint32_t)errand->call.arguments[1];
    if (file->serial >= errand->file_serial)
        return false;
    switch (errand->call.number) {
    case ASC_NR_close:
        return file->fd == first;
    case ASC_NR_dup2:
    case ASC_NR_dup3:
        return file->fd == second && first != second;
    case ASC_NR_close_range:
        return file->fd >= first && file->fd <= second &&
               !(errand->call.arguments[2] & CLOSE_RANGE_CLOEXEC);
    }
    return false;
}

/* Changes `state` as the errand's success would. Returns a move that it violates. */
static uint32_t advance(const struct binding *binding, struct asc_state *state,
                        const struct errand *errand, size_t index) {
    const struct asc_table *table = binding_table(binding);
    asc_move_set moves = errand->progress[index].moves;
    uint32_t violated = ASC_NO_MOVE;
    /* Each file that it closes is a step, and its own moves go with the first. */
    for (size_t i = 0; i < binding->file_count; i++)
        if (closes(errand, &binding->files[i])) {
            uint32_t move = asc_step(table, state, moves | binding->files[i].moves);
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

#define FOR_EACH_RUNNING_SIBLING(sibling, task)                                                    \
    for (const struct task *sibling = (task)->group->members; sibling;                             \
         sibling = sibling->next_member)                                                           \
        if (sibling != (task) && sibling->errand && sibling->errand->stage == RUNNING)

/* The states of one machine that the siblings' running calls may lead to, in any order. */
static uint32_t possible_states(const struct task *task, const struct binding *binding,
                                size_t index, size_t machine) {
    uint32_t found = 1u << binding->state.current[machine];
    for (uint32_t done = 0; found != done;) {
        uint8_t from = (uint8_t)__builtin_ctz(found & ~done);
        done |= 1u << from;
        FOR_EACH_RUNNING_SIBLING (sibling, task) {
            struct asc_state state = binding->state;
            state.current[machine] = from;
            advance(binding, &state, sibling->errand, index);
            found |= 1u << state.current[machine];
        }
    }
    return found;
}

/* Would the verdict be the same, whichever of the siblings' running calls succeed? */
static bool is_certain(const struct task *task, const struct binding *binding, size_t index,
                       bool is_violation) {
    const struct asc_table *table = binding_table(binding);
    struct asc_state extremes[] = {binding->state, binding->state};
    FOR_EACH_RUNNING_SIBLING (sibling, task)
        for (uint32_t move = 0; move < table->header->move_count; move++)
            if (sibling->errand->progress[index].moves >> move & 1 &&
                extremes[1].taken[move] < table->moves[move].limit)
                extremes[1].taken[move]++;

    for (size_t machine = 0; machine < ASC_MAX_MACHINES; machine++)
        for (uint32_t left = possible_states(task, binding, index, machine); left; left &= left - 1)
            for (size_t i = 0; i < ASC_COUNT(extremes); i++) {
                struct asc_state state = extremes[i];
                state.current[machine] = (uint8_t)__builtin_ctz(left);
                if ((advance(binding, &state, task->errand, index) != ASC_NO_MOVE) != is_violation)
                    return false;
            }
    return true;
}

enum standing states_plan(struct task *task, struct binding *binding, const struct request *request,
                          uint64_t caller, struct refusal *refusal) {
    const struct asc_table *table = binding_table(binding);
    struct errand *errand = task->errand;
    size_t index = (size_t)(binding - task->group->bindings->items);
    struct progress *progress = &errand->progress[index];
    errand->file_serial = ++file_serial;
    progress->moves = asc_moves_of(table, number_for_moves(&errand->call), caller, request->deeds,
                                   request->count);
    if (request->count && request->deeds[0].family == ASC_FAMILY_OPEN)
        progress->moves_of_closing = asc_moves_of(table, ASC_CLOSING, caller, request->deeds, 1);

    struct asc_state alone = binding->state;
    uint32_t violated = advance(binding, &alone, errand, index);
    if (violated == ASC_NO_MOVE && same_state(&alone, &binding->state))
        return MAY_MOVE;
    bool is_violation = violated != ASC_NO_MOVE;
    if (!(table->header->flags & ASC_FLAG_AUDIT) && !is_certain(task, binding, index, is_violation))
        return MUST_WAIT;
    if (is_violation) {
        refusal->violation = ASC_VIOLATES_STATE;
        describe_state(&refusal->details, table, &binding->state, violated);
        *progress = (struct progress){0};
    }
    return is_violation ? MAY_NOT_MOVE : MAY_MOVE;
}

bool states_await(const struct task *task) {
    const struct progress *progress = task->errand->progress;
    FOR_EACH_BINDING (binding, task->group) {
        if (progress->moves || progress->moves_of_closing)
            return true;
        for (size_t i = 0; i < binding->file_count; i++)
            if (closes(task->errand, &binding->files[i]))
                return true;
        progress++;
    }
    return false;
}

void states_settle(struct group *group, const struct errand *errand, int64_t result) {
    if (!asc_has_succeeded(errand->call.number, result))
        return;
    FOR_EACH_BINDING (binding, group) {
        size_t index = (size_t)(binding - group->bindings->items), kept = 0;
        advance(binding, &binding->state, errand, index);
        for (size_t i = 0; i < binding->file_count; i++)
            if (!closes(errand, &binding->files[i]))
                binding->files[kept++] = binding->files[i];
        binding->file_count = kept;

        asc_move_set moves = errand->progress[index].moves_of_closing;
        if (moves) {
            binding->files = resize(binding->files, kept + 1, sizeof *binding->files);
            binding->files[binding->file_count++] =
                (struct tracked_file){(uint32_t)result, file_serial++, moves};
        }
    }
}

void states_after_exec(struct task *task) {
    FOR_EACH_BINDING (binding, task->group) {
        size_t kept = 0;
        for (size_t i = 0; i < binding->file_count; i++) {
            char link[64];
            snprintf(link, sizeof link, "/proc/%d/fd/%u", task->tid, binding->files[i].fd);
            if (lstat(link, &(struct stat){0}) < 0 && errno == ENOENT)
                asc_step(binding_table(binding), &binding->state, binding->files[i].moves);
            else
                binding->files[kept++] = binding->files[i];
        }
        binding->file_count = kept;
    }
}
