/* Has one step for each kind of record, and the loop that runs them. */
#include "steps.h"

#include <stdio.h>

#include "affinity.h"
#include "base/array.h"
#include "core/abi_x86_64.h"
#include "process_state.h"
#include "replay_task_set.h"
#include "tracer/tracee.h"

static struct launch program;
static const struct replay_options *options;
static bool has_moved;

/* The comparator's own answer to a call. It is applied before the source's next record. */
static struct draft injected_result;
static bool is_injecting;

static _Noreturn void deviate(const struct replay_task *replay_task, const struct record *record,
                              const char *reason) {
    bool is_at_call =
        replay_task->task && replay_task->state >= AT_RENDEZVOUS && replay_task->state != READY;
    options->comparator->deviate(
        &(struct rendezvous){.process = replay_task->process,
                             .thread = replay_task->id,
                             .recorded = record->kind == CALL ? record : NULL,
                             .own = is_at_call ? replay_task->captured.inputs.record : NULL},
        reason);
    abort();
}

static _Noreturn void reject(const struct record *record) {
    abandon_run("the trace's record of kind %u for thread %u is out of place; record it again",
                record->kind, record->thread);
}

/* The steps follow. A step returns false if it must see its record again after the next event. */

static void show_output(const struct record *call) {
    const struct field *data = stream_field(call);
    if (options->shows_output && call->flags & (IS_OUTPUT | IS_ERROR_OUTPUT) && data &&
        data->kind == FIELD_DATA) {
        FILE *stream = call->flags & IS_ERROR_OUTPUT ? stderr : stdout;
        fwrite(data->bytes, data->size, 1, stream);
        fflush(stream);
    }
}

/* Releases a READY thread. Returns whether the thread has yet to reach its next stop. */
static bool keep_running(struct replay_task *replay_task) {
    if (replay_task->state == READY) {
        replay_task_release(replay_task);
        has_moved = true;
    }
    return replay_task->state == RUNNING || replay_task->state == IN_MMAP;
}

static bool place_mapping(struct replay_task *replay_task, const struct record *record) {
    if (keep_running(replay_task))
        return false;
    if (replay_task->state == AT_MMAP && pages_of(&replay_task->captured.call) == record->number) {
        replay_task_map_at(replay_task, (uint64_t)record->value);
        has_moved = true;
    }
    return true;
}

static bool match_call(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->state == AT_MMAP) {
        replay_task_map_at(replay_task, 0);
        has_moved = true;
    }
    if (keep_running(replay_task))
        return false;
    if (replay_task->state != AT_RENDEZVOUS)
        reject(record);
    if (replay_task->is_refused)
        deviate(replay_task, record, "the second is refused this call by its policy");
    const struct record *own = replay_task->captured.inputs.record;
    struct decision decision =
        options->comparator->compare(&(struct rendezvous){.process = replay_task->process,
                                                          .thread = replay_task->id,
                                                          .recorded = record,
                                                          .own = own});
    if (decision.kind != ANSWER)
        show_output(record);
    if (decision.kind == SKIP) {
        draft_copy(&replay_task->skipped, record);
        return true;
    }
    const struct field *name = decision.name,
                       *data = decision.kind == SAME ? stream_field(record) : NULL;
    if (name && !tracee_write_memory(replay_task->task->tid,
                                     replay_task->captured.call.arguments[name->argument],
                                     name->bytes, name->size))
        deviate(replay_task, record, "their arguments differ");
    if (decision.counterpart)
        tokens_learn(&process_state_of(replay_task->task)->tokens, decision.counterpart, own);
    replay_task->recorded_length = data && data->kind == FIELD_DATA ? (int64_t)data->size : -1;
    replay_task->state = MATCHED;
    is_injecting = decision.kind == ANSWER;
    if (is_injecting) {
        draft_copy(&injected_result, decision.answer);
        injected_result.record->thread = replay_task->id;
        injected_result.record->flags = 0;
    }
    return !is_injecting;
}

static bool give_result(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->skipped.record && !is_injecting) {
        options->comparator->note_result(&(struct rendezvous){
            .process = replay_task->process,
            .thread = replay_task->id,
            .recorded = replay_task->skipped.record,
            .own = record,
        });
        draft_free(&replay_task->skipped);
        return true;
    }
    if (replay_task->state == MATCHED && replay_task_must_perform(replay_task, record)) {
        replay_task_perform(replay_task, record);
        has_moved = true;
    }
    if (replay_task->state == PERFORMING)
        return false;
    if (replay_task->state != MATCHED && replay_task->state != PERFORMED)
        reject(record);
    const char *fault = replay_task_take_result(replay_task, record);
    if (fault) {
        replay_task->state = MATCHED;
        deviate(replay_task, record, fault);
    }
    /* A sibling that is still READY was running at this point in the recorded run. */
    FOR_EACH_MEMBER (task, replay_task->task->group) {
        struct replay_task *other = replay_task_of(task);
        if (other->state == READY &&
            (other != replay_task || !(record->flags & MAY_BE_SIGNALLED))) {
            replay_task_release(other);
            has_moved = true;
        }
    }
    return true;
}

static bool call_again(struct replay_task *replay_task, const struct record *record) {
    (void)record;
    if (replay_task->state == READY) {
        replay_task_call_again(replay_task);
        has_moved = true;
    }
    return true;
}

static bool give_signal(struct replay_task *replay_task, const struct record *record) {
    replay_task_send_signal(replay_task, record);
    has_moved = true;
    return true;
}

static bool create_child(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->state == MATCHED && replay_task_is_forking(replay_task)) {
        replay_task_perform_clone(replay_task);
        has_moved = true;
    }
    if (!replay_task->child && replay_task->state == PERFORMED)
        abandon_run("the second program can't make another process or thread; raise `ulimit -u`");
    if (!replay_task->child && replay_task->state != PERFORMING)
        reject(record);
    if (!replay_task->child)
        return false;
    /* The field holds what CLONE_PARENT_SETTID or CLONE_PIDFD stored for the parent. */
    const struct field *word = next_field(record, NULL);
    if (word && word->size == sizeof(int))
        tracee_write_memory(replay_task->task->tid, replay_task->captured.call.arguments[2],
                            word->bytes, word->size);
    replay_task->child->id = (uint32_t)record->value;
    replay_task->child = NULL;
    return true;
}

static bool execute(struct replay_task *replay_task, const struct record *record) {
    SCOPED_MEMORY char *path = text_in(find_field(record, EXEC_PATH));
    if (replay_task->state == MATCHED && replay_task_is_executing(replay_task)) {
        memcpy(replay_task->random, find_field(record, EXEC_RANDOM)->bytes, RANDOM_SIZE);
        replay_task_set_dismiss(replay_task->process, replay_task);
        /* A replayed program's descriptors are not real, so execveat needs the recorded path. */
        replay_task_perform_exec(replay_task, record->flags & IS_SAME_PROGRAM ? program.program
                                              : replay_task->captured.call.number == ASC_NR_execveat
                                                  ? path
                                                  : NULL);
        has_moved = true;
    }
    if (replay_task->state == PERFORMED)
        deviate(replay_task, record,
                "the second can't execute that program, which may have been removed");
    if (replay_task->state == PERFORMING)
        return false;
    replay_task->id = (uint32_t)record->value;
    return true;
}

static bool end_thread(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->state == MATCHED && replay_task->captured.call.number == ASC_NR_exit) {
        replay_task_perform(replay_task, record);
        has_moved = true;
    }
    if (replay_task->task && replay_task->state == PERFORMING)
        return false;
    if (replay_task->task && replay_task->state != PERFORMED)
        reject(record);
    /* A process's last thread stays in the set, since PROCESS_END carries its id. */
    if (!replay_task->task && replay_task_set_has_sibling(replay_task))
        replay_task_set_remove(replay_task);
    return true;
}

static bool end_process(struct replay_task *replay_task, const struct record *record) {
    uint64_t process = replay_task->process;
    (void)record;
    replay_task_set_dismiss(process, NULL);
    options->comparator->note_end(process);
    return true;
}

static char **strings_in(const struct record *record, unsigned argument) {
    ARRAY(char *) strings = {0};
    for (const struct field *field = NULL; (field = next_field_of(record, field, argument));)
        ARRAY_APPEND(&strings, text_in(field));
    ARRAY_APPEND(&strings, NULL);
    return strings.items;
}

static void start(const struct record *record) {
    char **argv = strings_in(record, START_ARGV);
    if (program.argv) {
        char *name = argv[0];
        argv = (char **)program.argv;
        argv[0] = name;
    }
    program.argv = argv;
    program.environment = strings_in(record, START_ENVIRONMENT);
    program.directory = text_in(find_field(record, START_DIRECTORY));
    memcpy(&program.signals, find_field(record, START_SIGNALS)->bytes, sizeof program.signals);
    int pid;
    launch(&program, &pid);
    struct replay_task *first = replay_task_set_add(task_find(pid));
    first->id = record->thread;
    memcpy(first->random, find_field(record, EXEC_RANDOM)->bytes, RANDOM_SIZE);
}

static bool apply(const struct record *record) {
    static bool (*const steps[RECORD_KINDS])(struct replay_task *, const struct record *) = {
        [CALL] = match_call,       [RETURN] = give_result,    [AGAIN] = call_again,
        [SIGNAL] = give_signal,    [BIRTH] = create_child,    [EXEC] = execute,
        [MAPPING] = place_mapping, [THREAD_END] = end_thread, [PROCESS_END] = end_process,
    };
    if (record->kind == START) {
        start(record);
        return true;
    }
    if (record->kind == FINISH)
        options->comparator->finish((int)record->value);
    struct replay_task *replay_task = replay_task_set_find(record->thread);
    if (!replay_task && record->kind == PROCESS_END)
        return true;
    if (!replay_task)
        reject(record);
    if (!replay_task->task && record->kind < THREAD_END)
        deviate(replay_task, record, "the second has ended");
    return steps[record->kind](replay_task, record);
}

/*
 * Returns whether to drop a MAPPING record that has waited too long, since the replayed program
 * need not make that mapping. For any other record, such a wait is a deviation.
 */
static bool has_timed_out(const struct record *record, uint64_t since) {
    uint64_t waited = monotonic_nanoseconds() - since;
    uint64_t taken = record->kind == CALL && record->value > 0 ? (uint64_t)record->value : 0;
    if (waited <= options->timeout || (waited - options->timeout) / 10 <= taken)
        return false;
    if (record->kind != MAPPING)
        deviate(replay_task_set_find(record->thread), record,
                "the second has not come to a call in time");
    return true;
}

bool steps_take(void) {
    /* The next record has waited since this time, unless it is zero. */
    static uint64_t since;
    has_moved = false;
    affinity_relax(NULL);
    for (const struct record *record;
         (record = is_injecting ? injected_result.record : options->source->peek(true));
         since = 0) {
        bool was_injecting = is_injecting;
        bool is_done = apply(record) ||
                       (since && is_injecting == was_injecting && has_timed_out(record, since));
        if (is_done && was_injecting) {
            is_injecting = false;
        } else if (is_done) {
            options->source->take();
        } else if (is_injecting == was_injecting) {
            since = since ? since : monotonic_nanoseconds();
            break;
        }
    }
    return has_moved;
}

void steps_begin(const struct launch *program_to_run, const struct replay_options *given_options) {
    program = *program_to_run;
    options = given_options;
    steps_take();
}

const char *steps_program(void) {
    return program.program;
}
