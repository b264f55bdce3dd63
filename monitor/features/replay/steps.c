#include "steps.h"

#include <stdio.h>

#include "affinity.h"
#include "core/abi_x86_64.h"
#include "replay_task_set.h"
#include "tracer/tracee.h"
#include "view.h"

static struct launch program;
static const struct following *following;
static bool has_moved;

/* A referee's answer, which comes before the recording's next record. */
static struct draft interjection;
static bool is_interjecting;

static _Noreturn void deviate(const struct replay_task *replay_task, const struct record *record,
                              const char *reason) {
    bool is_at_call =
        replay_task->task && replay_task->state >= AT_A_CALL && replay_task->state != READY;
    following->referee->deviate(
        &(struct meeting){replay_task->process, replay_task->id,
                          record->kind == CALL ? record : NULL,
                          is_at_call ? replay_task->transcript.inputs.record : NULL},
        reason);
    abort();
}

static _Noreturn void reject(const struct record *record) {
    abandon_run("the trace's record of kind %u for thread %u is out of place; record it again",
                record->kind, record->thread);
}

/* The steps. Each returns false to see the record again, once something has happened. */

static void show_output(const struct record *call) {
    const struct field *data = stream_field(call);
    if (following->shows_output && call->flags & (IS_OUTPUT | IS_ERROR_OUTPUT) && data &&
        data->kind == FIELD_DATA) {
        FILE *stream = call->flags & IS_ERROR_OUTPUT ? stderr : stdout;
        fwrite(data->bytes, data->size, 1, stream);
        fflush(stream);
    }
}

static bool is_on_its_way(struct replay_task *replay_task) {
    if (replay_task->state == READY)
        replay_task_let_go(replay_task), has_moved = true;
    return replay_task->state == ON_ITS_WAY || replay_task->state == MAPPING_THERE;
}

static bool place_mapping(struct replay_task *replay_task, const struct record *record) {
    if (is_on_its_way(replay_task))
        return false;
    if (replay_task->state == AT_A_MAPPING &&
        pages_of(&replay_task->transcript.call) == record->number)
        replay_task_map_at(replay_task, (uint64_t)record->value), has_moved = true;
    return true;
}

static bool meet(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->state == AT_A_MAPPING)
        replay_task_map_at(replay_task, 0), has_moved = true;
    if (is_on_its_way(replay_task))
        return false;
    if (replay_task->state != AT_A_CALL)
        reject(record);
    if (replay_task->is_refused)
        deviate(replay_task, record, "the second is refused this call by its policy");
    const struct record *own = replay_task->transcript.inputs.record;
    struct ruling ruling = following->referee->rule(
        &(struct meeting){replay_task->process, replay_task->id, record, own});
    if (ruling.kind != ANSWER)
        show_output(record);
    if (ruling.kind == PASS_OVER)
        return draft_copy(&replay_task->passed_over, record), true;
    const struct field *name = ruling.name,
                       *data = ruling.kind == SAME ? stream_field(record) : NULL;
    if (name && !tracee_write_memory(replay_task->task->tid,
                                     replay_task->transcript.call.arguments[name->argument],
                                     name->bytes, name->size))
        deviate(replay_task, record, "their arguments differ");
    if (ruling.counterpart)
        tokens_learn(&view_of(replay_task->task)->tokens, ruling.counterpart, own);
    replay_task->recorded_length = data && data->kind == FIELD_DATA ? (int64_t)data->size : -1;
    replay_task->state = MATCHED;
    if ((is_interjecting = ruling.kind == ANSWER)) {
        draft_copy(&interjection, ruling.answer);
        interjection.record->thread = replay_task->id, interjection.record->flags = 0;
    }
    return !is_interjecting;
}

static bool give_result(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->passed_over.record && !is_interjecting) {
        following->referee->note_result(&(struct meeting){replay_task->process, replay_task->id,
                                                          replay_task->passed_over.record, record});
        return draft_free(&replay_task->passed_over), true;
    }
    if (replay_task->state == MATCHED && replay_task_must_perform(replay_task, record))
        replay_task_perform(replay_task, record), has_moved = true;
    if (replay_task->state == PERFORMING)
        return false;
    if (replay_task->state != MATCHED && replay_task->state != PERFORMED)
        reject(record);
    const char *fault = replay_task_take_result(replay_task, record);
    if (fault)
        replay_task->state = MATCHED, deviate(replay_task, record, fault);
    /* A sibling that is still READY was running at this point in the recorded run. */
    FOR_EACH_MEMBER (task, replay_task->task->group) {
        struct replay_task *other = replay_task_of(task);
        if (other->state == READY && (other != replay_task || !(record->flags & MAY_BE_SIGNALLED)))
            replay_task_let_go(other), has_moved = true;
    }
    return true;
}

static bool call_again(struct replay_task *replay_task, const struct record *record) {
    (void)record;
    if (replay_task->state == READY)
        replay_task_call_again(replay_task), has_moved = true;
    return true;
}

static bool give_signal(struct replay_task *replay_task, const struct record *record) {
    replay_task_send_signal(replay_task, record);
    return has_moved = true;
}

static bool give_birth(struct replay_task *replay_task, const struct record *record) {
    if (replay_task->state == MATCHED && replay_task_is_forking(replay_task))
        replay_task_perform_birth(replay_task), has_moved = true;
    if (!replay_task->child && replay_task->state == PERFORMED)
        abandon_run("the second program can't make another process or thread; raise `ulimit -u`");
    if (!replay_task->child)
        return replay_task->state == PERFORMING ? false : (reject(record), false);
    const struct field *word = next_field(record, NULL);
    if (word && word->size == sizeof(int))
        tracee_write_memory(replay_task->task->tid, replay_task->transcript.call.arguments[2],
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
        /* Only a path can be followed: its descriptors are not real. */
        replay_task_perform_exec(replay_task,
                                 record->flags & IS_SAME_PROGRAM ? program.program
                                 : replay_task->transcript.call.number == ASC_NR_execveat ? path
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
    if (replay_task->state == MATCHED && replay_task->transcript.call.number == ASC_NR_exit)
        replay_task_perform(replay_task, record), has_moved = true;
    if (replay_task->task && replay_task->state != PERFORMED)
        return replay_task->state == PERFORMING ? false : (reject(record), false);
    /* The last one stays, since the process's end comes under its name. */
    if (!replay_task->task && replay_task_set_has_sibling(replay_task))
        replay_task_set_remove(replay_task);
    return true;
}

static bool end_process(struct replay_task *replay_task, const struct record *record) {
    uint64_t process = replay_task->process;
    (void)record;
    replay_task_set_dismiss(process, NULL);
    following->referee->note_end(process);
    return true;
}

static char **strings_in(const struct record *record, unsigned argument) {
    char **strings = allocate(sizeof *strings);
    size_t count = 0;
    for (const struct field *field = NULL; (field = next_field(record, field));)
        if (field->argument == argument) {
            strings = resize(strings, count + 2, sizeof *strings);
            strings[count++] = text_in(field), strings[count] = NULL;
        }
    return strings;
}

static void start(const struct record *record) {
    char **words = strings_in(record, START_WORDS);
    if (program.words) {
        char *name = words[0];
        (words = (char **)program.words)[0] = name;
    }
    program.words = words;
    program.environment = strings_in(record, START_ENVIRONMENT);
    program.folder = text_in(find_field(record, START_FOLDER));
    memcpy(&program.signals, find_field(record, START_SIGNALS)->bytes, sizeof program.signals);
    int pid;
    launch(&program, &pid);
    struct replay_task *first = replay_task_set_add(task_find(pid));
    first->id = record->thread;
    memcpy(first->random, find_field(record, EXEC_RANDOM)->bytes, RANDOM_SIZE);
}

static bool apply(const struct record *record) {
    static bool (*const steps[RECORD_KINDS])(struct replay_task *, const struct record *) = {
        [CALL] = meet,
        [RETURN] = give_result,
        [AGAIN] = call_again,
        [SIGNAL] = give_signal,
        [BIRTH] = give_birth,
        [EXEC] = execute,
        [MAPPING] = place_mapping,
        [THREAD_END] = end_thread,
        [PROCESS_END] = end_process,
    };
    if (record->kind == START)
        return start(record), true;
    if (record->kind == FINISH)
        following->referee->finish((int)record->value);
    struct replay_task *replay_task = replay_task_set_find(record->thread);
    if (!replay_task && record->kind == PROCESS_END)
        return true;
    if (!replay_task)
        reject(record);
    if (!replay_task->task && record->kind < THREAD_END)
        deviate(replay_task, record, "the second has ended");
    return steps[record->kind](replay_task, record);
}

/* Says whether to give the record up, for a thread that may only be busy with something else. */
static bool has_lapsed(const struct record *record, uint64_t since) {
    uint64_t waited = monotonic_nanoseconds() - since;
    uint64_t taken = record->kind == CALL && record->value > 0 ? (uint64_t)record->value : 0;
    if (waited <= following->timeout || (waited - following->timeout) / 10 <= taken)
        return false;
    if (record->kind != MAPPING)
        deviate(replay_task_set_find(record->thread), record,
                "the second has not come to a call in time");
    return true;
}

bool steps_take(void) {
    static uint64_t since; /* the first record has been waiting; or zero */
    has_moved = false;
    placement_relax(NULL);
    for (const struct record *record;
         (record = is_interjecting ? interjection.record : following->source->peek(true));
         since = 0) {
        bool was_interjecting = is_interjecting;
        bool is_done = apply(record) ||
                       (since && is_interjecting == was_interjecting && has_lapsed(record, since));
        if (is_done && was_interjecting) {
            is_interjecting = false;
        } else if (is_done) {
            following->source->take();
        } else if (is_interjecting == was_interjecting) {
            since = since ? since : monotonic_nanoseconds();
            break;
        }
    }
    return has_moved;
}

void steps_begin(const struct launch *what, const struct following *how) {
    program = *what, following = how;
    steps_take();
}

const char *steps_program(void) {
    return program.program;
}
