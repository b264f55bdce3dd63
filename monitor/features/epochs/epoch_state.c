/* Begins and ends a process's epochs, and keeps its taint map. */
#include "epoch_state.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

#include "clones.h"
#include "core/abi_x86_64.h"
#include "determinism.h"
#include "forking.h"
#include "processor.h"
#include "shared/verdicts/speculation.h"

#define MAP_SIZE (1ull << 49)
/* An epoch ends once its script has this size. One more call adds at most a quarter of the area. */
#define FULL_SCRIPT (AREA_SIZE / 8)
#define USER_TIME_CLOCK 1
#define STACK_GROWTH (4ull << 30)

struct list epoch_states;

struct epoch_task *epoch_task_of(struct task *task) {
    static struct attachment_key key = {.destroy = free};
    return attachment_ensure(&task->attachments, &key, sizeof(struct epoch_task));
}

static bool copy_sparse(int to, int from) {
    for (off_t at = 0, end; (at = lseek(from, at, SEEK_DATA)) >= 0; at = end) {
        end = lseek(from, at, SEEK_HOLE);
        for (off_t there = at; at < end;)
            if (copy_file_range(from, &at, to, &there, (size_t)(end - at), 0) <= 0)
                return false;
    }
    return errno == ENXIO;
}

static bool make_map(struct epoch_state *epoch_state, const struct epoch_state *parent) {
    epoch_state->map = memfd_create("asc-taint", MFD_CLOEXEC);
    return epoch_state->map >= 0 && ftruncate(epoch_state->map, MAP_SIZE) == 0 &&
           (!parent || copy_sparse(epoch_state->map, parent->map));
}

bool epoch_state_start(struct task *task, const struct epoch_state *parent) {
    struct epoch_state *epoch_state = allocate(sizeof *epoch_state);
    *epoch_state = (struct epoch_state){.task = task,
                                        .image = image_share(task->image),
                                        .settings = settings_of(task->image),
                                        .map = -1,
                                        .is_in_kernel = true,
                                        .traps_rdtsc = parent && parent->traps_rdtsc,
                                        .statistics = statistics_begin()};
    list_prepend(&epoch_states, &epoch_state->node);
    epoch_task_of(task)->epoch_state = epoch_state;
    if (parent)
        epoch_state->fault_handling = parent->fault_handling;
    if (epoch_state->settings->parameters.taint == NO_TAINT || make_map(epoch_state, parent))
        return true;
    epoch_state_refuse(
        epoch_state,
        "there is no room for the taint map, a sparse file that `ulimit -f` must not limit");
    return false;
}

void epoch_state_end(struct epoch_state *epoch_state) {
    struct speculation *speculation = speculation_find(epoch_state->task->group);
    epoch_state_submit(epoch_state);
    if (epoch_state->epoch)
        epoch_end(epoch_state->epoch, NULL, false);
    if (speculation && speculation->has_failed)
        clones_end_all(epoch_state);
    statistics_write(&epoch_state->statistics, epoch_state->image, epoch_state->task->tid);
    epoch_task_of(epoch_state->task)->epoch_state = NULL;
    epoch_state->task = NULL;
    epoch_state->epoch = NULL;
}

void epoch_states_free_finished(void) {
    FOR_EACH_IN_LIST_SAFE (struct epoch_state, epoch_state, &epoch_states, node) {
        if (epoch_state->task || epoch_state->child_count || clones_in_flight(epoch_state))
            continue;
        list_remove(&epoch_states, &epoch_state->node);
        captured_call_free(&epoch_state->captured);
        image_release(epoch_state->image);
        close_descriptor(&epoch_state->map);
        ARRAY_FREE(&epoch_state->script);
        ARRAY_FREE(&epoch_state->held);
        ARRAY_FREE(&epoch_state->zombies);
        free(epoch_state);
    }
}

void epoch_state_refuse(struct epoch_state *epoch_state, const char *finding) {
    struct task *task = epoch_state->task;
    if (epoch_state->captured.call.site)
        scan_state_of(task)->call = epoch_state->captured.call;
    epoch_state_end(epoch_state);
    speculation_abandon(task, NULL, "%s", finding);
}

void epoch_state_enter_kernel(struct epoch_state *epoch_state) {
    if (epoch_state->is_in_kernel)
        return;
    uint64_t now = monotonic_nanoseconds();
    epoch_state->epoch->length += now - epoch_state->since;
    epoch_state->statistics.program += now - epoch_state->since;
    epoch_state->is_in_kernel = true;
    epoch_state->since = now;
}

/*
 * libc has no name for a process's clock of user time alone, so this builds the kernel's id for it.
 */
static uint64_t user_time_of(int pid) {
    struct timespec time = {0};
    clock_gettime((clockid_t)(~(unsigned)pid << 3 | USER_TIME_CLOCK), &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool epoch_state_has_room(struct epoch_state *epoch_state, size_t size) {
    epoch_state->is_script_full |=
        epoch_state->epoch->script_size + epoch_state->script.count + size > FULL_SCRIPT;
    return !epoch_state->is_script_full;
}

/*
 * Only user time counts. The program's pages fault again after each fork, and if that time counted,
 * a large program would do little but fork.
 */
bool epoch_state_has_run_enough(struct epoch_state *epoch_state) {
    uint64_t enough = epoch_state->settings->epoch_length;
    return !epoch_state_has_room(epoch_state, 0) ||
           (epoch_state->epoch->length >= enough &&
            user_time_of(epoch_state->task->tid) - epoch_state->user_time >= enough);
}

void epoch_state_open_pending_check(struct epoch_state *epoch_state) {
    if (!epoch_state->pending_check)
        epoch_state->pending_check =
            pending_check_open_ahead(epoch_state->task, epoch_state->image)->verdict.number;
}

void epoch_state_submit(struct epoch_state *epoch_state) {
    struct pending_check *pending_check = pending_check_find(epoch_state->pending_check);
    if (pending_check) {
        if (epoch_state->captured.call.site)
            pending_check->call = epoch_state->captured.call;
        epoch_add(epoch_state->epoch, &epoch_state->script, epoch_state->pending_check);
        script_empty(&epoch_state->script);
        epoch_state->statistics.verdicts++;
    }
    epoch_state->pending_check = 0;
}

static void reap(struct epoch_state *epoch_state, struct injection *injection) {
    while (epoch_state->zombies.count > 0)
        injection_call(injection, ASC_NR_wait4,
                       (uint64_t)epoch_state->zombies.items[--epoch_state->zombies.count], 0,
                       __WCLONE | WNOHANG);
}

static struct epoch *fork_for_epoch(struct epoch_state *epoch_state, bool reports_digests) {
    struct injection injection;
    injection_begin(&injection, epoch_state->task->tid, epoch_state->settings->site);
    reap(epoch_state, &injection);
    if (!epoch_state->traps_rdtsc)
        epoch_state->traps_rdtsc = determinism_trap_rdtsc(&injection, true);
    struct failure failure;
    struct clone clone = fork_clone(&injection, epoch_state->settings, reports_digests, &failure);
    injection_end(&injection);
    return epoch_new(epoch_state, clone, &failure);
}

/*
 * Tells the clone of each mapping, since its inline code needs that part of the taint map before
 * the first access.
 */
static void cover(struct epoch_state *epoch_state, const struct mappings *mappings) {
    FOR_EACH_IN_ARRAY (each, mappings) {
        uint64_t start = each->start - (strcmp(each->path, "[stack]") == 0 ? STACK_GROWTH : 0);
        if (each->readable || each->writable)
            script_add(
                &epoch_state->script,
                (struct step){.kind = STEP_COVER, .address = start, .size = each->end - start},
                NULL);
    }
}

static void begin(struct epoch_state *epoch_state, struct epoch *epoch) {
    epoch_state->epoch = epoch;
    epoch_state->is_script_full = false;
    epoch_state->user_time = user_time_of(epoch_state->task->tid);
    epoch_state->statistics.epochs++;
    /* The clone starts without the program's registers, and the next steps may depend on them. */
    struct registers registers;
    processor_read(epoch_state->task->tid, &registers);
    script_add_registers(&epoch_state->script, STEP_START, &registers);
    if (epoch_state->settings->parameters.taint != NO_TAINT) {
        SCOPED(mappings_free) struct mappings mappings;
        mappings_read_all(&mappings, epoch_state->task->tid);
        cover(epoch_state, &mappings);
    }
}

void epoch_state_begin_epoch(struct epoch_state *epoch_state) {
    begin(epoch_state, fork_for_epoch(epoch_state, false));
}

void epoch_state_end_epoch(struct epoch_state *epoch_state, const struct registers *between_calls,
                           bool goes_on) {
    struct epoch *next = fork_for_epoch(epoch_state, true);
    /* A process that has been killed meanwhile is checked as far as its script goes. */
    struct epoch *goal = next->failure.answer == PASSED ? NULL : next;
    if (goal && between_calls)
        script_add_registers(&epoch_state->script, STEP_RUN_TO, between_calls);
    else if (goal)
        script_add(&epoch_state->script, (struct step){.kind = STEP_COMPARE}, NULL);
    epoch_state_open_pending_check(epoch_state);
    /*
     * The goal waits, and leaves no snapshot, in two cases: a clone that searches for its end
     * compares often, and without speculation no two epochs overlap anyway.
     */
    epoch_end(epoch_state->epoch, goal, between_calls || !epoch_state->settings->speculates);
    epoch_state_submit(epoch_state);
    epoch_state->epoch = NULL;
    if (goes_on)
        begin(epoch_state, next);
    else
        epoch_end(next, NULL, false);
}

bool epoch_state_clean_up(struct epoch_state *epoch_state) {
    if (!epoch_state->zombies.count && !epoch_state->traps_rdtsc)
        return false;
    struct injection injection;
    injection_begin(&injection, epoch_state->task->tid, epoch_state->settings->site);
    reap(epoch_state, &injection);
    epoch_state->traps_rdtsc = false;
    determinism_trap_rdtsc(&injection, false);
    injection_end(&injection);
    return true;
}
