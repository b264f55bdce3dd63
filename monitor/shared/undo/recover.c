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

static void announce(const struct journal *journal, const struct store *store, const char *account,
                     FILE *report) {
    const struct asc_event event = {
        .call = {ASC_SYSCALL_INSTRUCTION_SIZE, {0}, ASC_NR_exit_group, ASC_NATIVE_ARCHITECTURE},
        .violation = ASC_VIOLATES_UNCHECKED,
        .program = journal->header.program,
        .time = (uint64_t)time(NULL),
        .pid = journal->header.pid,
        .details = {.finding = "an earlier run has left its undo log", .aftermath = account},
    };
    static char buffer[ASC_DEEP_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, &event);
    log_append(store, &json, true);
    struct failure line;
    fail(&line, "%s, process %u: %s", event.program, event.pid, account);
    fprintf(report, "%s\n", line.message);
}

/* Its saved bytes may be all that is left of a file. */
static bool set_aside(const struct journal *journal, const char *reason, struct failure *account) {
    const struct home *home = journal->home;
    bool is_moved = renameat2(home->logs, journal->name, home->quarantine, journal->name,
                              RENAME_NOREPLACE) == 0;
    tell(account, "undid nothing, since %s, and %s %s/%s/%s", reason,
         is_moved ? "moved the log to" : "could not move the log from", home->path,
         is_moved ? "quarantine" : "undo", journal->name);
    return is_moved;
}

static bool finish(const struct home *home, const struct store *store, const char *name,
                   FILE *report) {
    SCOPED(journal_close) struct journal journal;
    struct failure reason, account = {""};
    enum loading loading = journal_load(&journal, home, name, &reason);
    if (loading == LOADED)
        roll_back(&journal, 0, NULL, &account);
    bool is_finished =
        loading == UNUSABLE ? set_aside(&journal, reason.message, &account) : !journal.count;
    if (account.message[0])
        announce(&journal, store, account.message, report);
    return is_finished;
}

bool recover(const struct home *home, const struct store *store, FILE *report) {
    DIR *logs = fdopendir(openat(home->logs, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!logs)
        return false;
    bool are_all_finished = true;
    for (const struct dirent *entry; (entry = readdir(logs));)
        if (entry->d_name[0] != '.')
            are_all_finished &= finish(home, store, entry->d_name, report);
    closedir(logs);
    return are_all_finished;
}

int recover_main(const char *path) {
    struct store store = {0};
    struct home home;
    struct failure failure;
    snprintf(store.path, sizeof store.path, "%s", path);
    raise_limits();
    /* The kernel sends these if a lease is broken, and if a copy exceeds `ulimit -f`. */
    signal(SIGIO, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!home_open(&home, &store, &failure))
        return fprintf(stderr, "%s\n", failure.message), EXIT_FAILURE;
    if (recover(&home, &store, stdout))
        return EXIT_SUCCESS;
    fprintf(stderr, "a log in %s/undo can't be finished; make room on the disk, and try again\n",
            home.path);
    return EXIT_FAILURE;
}
