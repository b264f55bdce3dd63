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
/* A call that is replayed adds at most a quarter of the area. */
#define FULL_SCRIPT (AREA_SIZE / 8)
#define USER_TIME_CLOCK 1
#define STACK_GROWTH (4ull << 30)

struct course *courses;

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

static bool make_map(struct course *course, const struct course *parent) {
    course->map = memfd_create("asc-taint", MFD_CLOEXEC);
    return course->map >= 0 && ftruncate(course->map, MAP_SIZE) == 0 &&
           (!parent || copy_sparse(course->map, parent->map));
}

bool course_start(struct task *task, const struct course *parent) {
    struct course *course = epoch_task_of(task)->course = allocate(sizeof *course);
    *course = (struct course){.task = task,
                              .image = image_share(task->image),
                              .replay = settings_of(task->image),
                              .map = -1,
                              .is_in_kernel = true,
                              .traps_clock = parent && parent->traps_clock,
                              .figures = figures_begin(),
                              .next = courses};
    courses = course;
    if (parent)
        course->fault_handling = parent->fault_handling;
    if (course->replay->briefing.taint == NO_TAINT || make_map(course, parent))
        return true;
    course_refuse(
        course,
        "there is no room for the taint map, a sparse file that `ulimit -f` must not limit");
    return false;
}

void course_end(struct course *course) {
    struct speculation *speculation = speculation_find(course->task->group);
    course_submit(course);
    if (course->epoch)
        epoch_end(course->epoch, NULL, false);
    if (speculation && speculation->has_failed)
        clones_dismiss(course);
    figures_write(&course->figures, course->image, course->task->tid);
    epoch_task_of(course->task)->course = NULL;
    course->task = NULL, course->epoch = NULL;
}

void courses_tidy(void) {
    for (struct course **link = &courses, *course; (course = *link);) {
        if (course->task || course->child_count || clones_in_flight(course)) {
            link = &course->next;
            continue;
        }
        *link = course->next;
        transcript_free(&course->transcript);
        image_release(course->image);
        close_descriptor(&course->map);
        free(course->script.bytes), free(course->held.items), free(course->zombies);
        free(course);
    }
}

void course_refuse(struct course *course, const char *finding) {
    struct task *task = course->task;
    if (course->transcript.call.site)
        venture_of(task)->call = course->transcript.call;
    course_end(course);
    speculation_abandon(task, NULL, "%s", finding);
}

void course_enter_kernel(struct course *course) {
    if (course->is_in_kernel)
        return;
    uint64_t now = monotonic_nanoseconds();
    course->epoch->length += now - course->since, course->figures.program += now - course->since;
    course->is_in_kernel = true, course->since = now;
}

/* No libc function names the clock that leaves the kernel's share out. */
static uint64_t user_time_of(int pid) {
    struct timespec time = {0};
    clock_gettime((clockid_t)(~(unsigned)pid << 3 | USER_TIME_CLOCK), &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

bool course_has_room(struct course *course, size_t size) {
    course->is_script_full |= course->epoch->script_size + course->script.size + size > FULL_SCRIPT;
    return !course->is_script_full;
}

/* Its pages fault again after each fork. If that counted, a large program would do little else. */
bool course_has_run_enough(struct course *course) {
    uint64_t enough = course->replay->epoch_length;
    return !course_has_room(course, 0) ||
           (course->epoch->length >= enough &&
            user_time_of(course->task->tid) - course->user_time >= enough);
}

void course_open_inquiry(struct course *course) {
    if (!course->inquiry)
        course->inquiry = inquiry_open_ahead(course->task, course->image)->verdict.number;
}

void course_submit(struct course *course) {
    struct inquiry *inquiry = inquiry_find(course->inquiry);
    if (inquiry) {
        if (course->transcript.call.site)
            inquiry->call = course->transcript.call;
        epoch_add(course->epoch, &course->script, course->inquiry);
        script_empty(&course->script);
        course->figures.verdicts++;
    }
    course->inquiry = 0;
}

static void reap(struct course *course, struct injection *injection) {
    while (course->zombie_count > 0)
        injection_call(injection, ASC_NR_wait4, (uint64_t)course->zombies[--course->zombie_count],
                       0, __WCLONE | WNOHANG);
}

static struct epoch *fork_for_epoch(struct course *course, bool surveys) {
    struct injection injection;
    injection_begin(&injection, course->task->tid, course->replay->site);
    reap(course, &injection);
    if (!course->traps_clock)
        course->traps_clock = steady_trap_clock(&injection, true);
    struct failure failure;
    struct clone clone = fork_clone(&injection, course->replay, surveys, &failure);
    injection_end(&injection);
    return epoch_new(course, clone, &failure);
}

/* Inline code needs a window on the map for each address before it uses that. */
static void cover(struct course *course, const struct mappings *mappings) {
    for (const struct asc_mapping *each = mappings->items; each < mappings->items + mappings->count;
         each++) {
        uint64_t start = each->start - (strcmp(each->path, "[stack]") == 0 ? STACK_GROWTH : 0);
        if (each->readable || each->writable)
            script_add(&course->script,
                       (struct step){STEP_COVER, .address = start, .size = each->end - start},
                       NULL);
    }
}

static void begin(struct course *course, struct epoch *epoch) {
    course->epoch = epoch, course->is_script_full = false;
    course->user_time = user_time_of(course->task->tid);
    course->figures.epochs++;
    /* Its clone starts with none, and the next steps may depend on them. */
    struct registers registers;
    processor_read(course->task->tid, &registers);
    script_add_registers(&course->script, STEP_START, &registers);
    if (course->replay->briefing.taint != NO_TAINT) {
        SCOPED(mappings_free) struct mappings mappings;
        mappings_read_all(&mappings, course->task->tid);
        cover(course, &mappings);
    }
}

void course_begin_epoch(struct course *course) {
    begin(course, fork_for_epoch(course, false));
}

void course_end_epoch(struct course *course, const struct registers *between_calls, bool goes_on) {
    struct epoch *next = fork_for_epoch(course, true);
    /* A process that has been killed meanwhile is checked as far as its script goes. */
    struct epoch *goal = next->failure.answer == PASSED ? NULL : next;
    if (goal && between_calls)
        script_add_registers(&course->script, STEP_RUN_TO, between_calls);
    else if (goal)
        script_add(&course->script, (struct step){.kind = STEP_COMPARE}, NULL);
    course_open_inquiry(course);
    /* A search for the end tries often, and without speculation no two epochs overlap anyway. */
    epoch_end(course->epoch, goal, between_calls || !course->replay->speculates);
    course_submit(course);
    course->epoch = NULL;
    if (goes_on)
        begin(course, next);
    else
        epoch_end(next, NULL, false);
}

bool course_clean_up(struct course *course) {
    if (!course->zombie_count && !course->traps_clock)
        return false;
    struct injection injection;
    injection_begin(&injection, course->task->tid, course->replay->site);
    reap(course, &injection);
    steady_trap_clock(&injection, course->traps_clock = false);
    injection_end(&injection);
    return true;
}
