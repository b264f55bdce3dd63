/* Rolls back each undo log that no tracer has locked, and reports what was done. */
#include "recover.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>

#include "base/daemonize.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "report.h"
#include "rollback.h"
#include "verify/log.h"

static void announce(const struct undo_log *undo_log, const struct store *store,
                     const char *summary, FILE *report) {
    const struct asc_event event = {
        .call = {.site = ASC_SYSCALL_INSTRUCTION_SIZE,
                 .number = ASC_NR_exit_group,
                 .architecture = ASC_NATIVE_ARCHITECTURE},
        .violation = ASC_VIOLATES_UNCHECKED,
        .program = undo_log->header.program,
        .time = (uint64_t)time(NULL),
        .pid = undo_log->header.pid,
        .details = {.finding = "an earlier run has left its undo log", .aftermath = summary},
    };
    static char buffer[ASC_DEEP_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, &event);
    log_append(store, &json, true);
    struct failure line;
    fail(&line, "%s, process %u: %s", event.program, event.pid, summary);
    fprintf(report, "%s\n", line.message);
}

/*
 * Moves an unusable log to the quarantine, since its saved bytes may be all that is left of a file.
 */
static bool set_aside(const struct undo_log *undo_log, const char *reason,
                      struct failure *summary) {
    const struct undo_area *area = undo_log->area;
    bool is_moved = renameat2(area->logs, undo_log->name, area->quarantine, undo_log->name,
                              RENAME_NOREPLACE) == 0;
    summary_add(summary, "undid nothing, since %s, and %s %s/%s/%s", reason,
                is_moved ? "moved the log to" : "could not move the log from", area->path,
                is_moved ? "quarantine" : "undo", undo_log->name);
    return is_moved;
}

static bool finish(const struct undo_area *area, const struct store *store, const char *name,
                   FILE *report) {
    SCOPED(undo_log_close) struct undo_log undo_log;
    struct failure reason, summary = {""};
    enum loading loading = undo_log_load(&undo_log, area, name, &reason);
    if (loading == LOADED)
        roll_back(&undo_log, 0, NULL, &summary);
    bool is_finished =
        loading == UNUSABLE ? set_aside(&undo_log, reason.message, &summary) : !undo_log.count;
    if (summary.message[0])
        announce(&undo_log, store, summary.message, report);
    return is_finished;
}

bool recover(const struct undo_area *area, const struct store *store, FILE *report) {
    DIR *logs = fdopendir(openat(area->logs, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!logs)
        return false;
    bool are_all_finished = true;
    for (const struct dirent *entry; (entry = readdir(logs));)
        if (entry->d_name[0] != '.')
            are_all_finished &= finish(area, store, entry->d_name, report);
    closedir(logs);
    return are_all_finished;
}

int recover_main(const char *path) {
    struct store store = {0};
    struct undo_area area;
    struct failure failure;
    snprintf(store.path, sizeof store.path, "%s", path);
    raise_limits();
    /* The kernel sends these if a lease is broken, and if a copy exceeds `ulimit -f`. */
    signal(SIGIO, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!undo_area_open(&area, &store, &failure)) {
        fprintf(stderr, "%s\n", failure.message);
        return EXIT_FAILURE;
    }
    if (recover(&area, &store, stdout))
        return EXIT_SUCCESS;
    fprintf(stderr, "a log in %s/undo can't be finished; make room on the disk, and try again\n",
            area.path);
    return EXIT_FAILURE;
}
