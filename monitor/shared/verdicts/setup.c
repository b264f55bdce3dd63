#include "setup.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/files.h"
#include "features/epochs/settings.h"
#include "shared/undo/recover.h"
#include "shared/workers/pool.h"
#include "tracer/explain.h"

static struct home home;

const struct home *checks_home(void) {
    return &home;
}

/* Whoever starts the program is told, since it is their files that change. */
static void recover_aloud(const struct image *image, int process) {
    SCOPED_MEMORY char *lines = NULL;
    size_t size;
    FILE *report = open_memstream(&lines, &size);
    if (!report)
        _exit(EXIT_FAILURE);
    recover(&home, &image->sealed.store, report);
    fclose(report);
    for (char *rest = lines; rest && *rest;) {
        char buffer[2 * ASC_MESSAGE_SIZE];
        struct asc_text line = ASC_TEXT(buffer);
        asc_put(&line, "asc: an earlier run ended before its checks had passed: ");
        asc_put(&line, strsep(&rest, "\n"));
        asc_end_line(&line);
        explain_in_line(image, process, &line);
    }
}

static bool start(struct image *image, int process, int traces, struct failure *failure) {
    static bool has_home;
    allow_cycle_counter(true);
    if (!(has_home = has_home || home_open(&home, &image->sealed.store, failure)))
        return false;
    /* Before the program can build on what an earlier run has left. */
    recover_aloud(image, process);
    return (image->pool = pool_start(&image->sealed, traces, failure));
}

bool checks_start_first(struct image *image, int process, int traces, struct failure *failure) {
    if (!image->policy.header->check_count)
        return true;
    char link[32];
    snprintf(link, sizeof link, "fd/%d", traces);
    SCOPED_FD ours = openat(process, link, O_RDWR | O_CLOEXEC);
    if (traces >= 0 && ours < 0)
        return fail(failure, "can't open the program's traces: %m; run `asc doctor`");
    return replay_prepare(image, failure) && start(image, process, ours, failure);
}

bool checks_start_later(struct image *image, const struct image *ancestor, int process,
                        struct failure *failure) {
    if (!image->policy.header->check_count)
        return true;
    /* We run its commands with our rights, so only whoever could seal our own program may ask. */
    if (!is_same_file(image->sealed.store.identity, ancestor->sealed.store.identity) ||
        !process_shares_our(process, "mnt"))
        return fail(failure,
                    "this program has checks, and the tracer of %s runs only those from its own "
                    "store and mount namespace; start it from outside that program's process tree",
                    ancestor->program);
    return start(image, process, -1, failure);
}
