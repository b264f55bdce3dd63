/* Opens the undo area, recovers from earlier runs, and starts a program's pool. */
#include "setup.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/files.h"
#include "shared/undo/recover.h"
#include "shared/workers/pool.h"
#include "tracer/explain.h"

static struct undo_area area;

static void destroy_pool(void *pool) {
    pool_free(pool);
}

static struct attachment_key pool_key = {.destroy = destroy_pool};

struct pool *pool_of(const struct image *image) {
    return attachment_get(&image->attachments, &pool_key);
}

const struct undo_area *checks_undo_area(void) {
    return &area;
}

/* Recovers, and tells whoever has started the program, since it is their files that change. */
static void recover_and_report(const struct image *image, int process) {
    SCOPED_MEMORY char *lines = NULL;
    size_t size;
    FILE *report = open_memstream(&lines, &size);
    if (!report)
        _exit(EXIT_FAILURE);
    recover(&area, &image->sealed.store, report);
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

static bool start(struct image *image, int process, int access_logs, struct failure *failure) {
    static bool has_area;
    allow_cycle_counter(true);
    has_area = has_area || undo_area_open(&area, &image->sealed.store, failure);
    if (!has_area)
        return false;
    /* Recovery comes first, before the program can build on what an earlier run has left. */
    recover_and_report(image, process);
    return attachment_set(&image->attachments, &pool_key,
                          pool_start(&image->sealed, access_logs, failure));
}

static bool start_first(struct image *image, int process, int access_logs,
                        struct failure *failure) {
    SCOPED_FD ours =
        openat(process, proc_fd_path(PROC_RELATIVE, access_logs).path, O_RDWR | O_CLOEXEC);
    if (access_logs >= 0 && ours < 0)
        return fail(failure, "can't open the program's access logs: %m; run `asc doctor`");
    return start(image, process, ours, failure);
}

static bool start_later(struct image *image, const struct image *ancestor, int process,
                        struct failure *failure) {
    /*
     * The checks' commands run with the tracer's rights, so they must come from someone who could
     * also seal the tracer's first program.
     */
    if (!is_same_file(image->sealed.store.identity, ancestor->sealed.store.identity) ||
        !process_shares_our(process, "mnt"))
        return fail(failure,
                    "this program has checks, and the tracer of %s runs only those from its own "
                    "store and mount namespace; start it from outside that program's process tree",
                    ancestor->program);
    return start(image, process, -1, failure);
}

bool checks_start(const struct admission_context *context, struct failure *failure) {
    struct image *image = context->image;
    /* A program that has executed itself keeps the pool that it had. */
    if (!image_header(image)->check_count || !context->adds_binding)
        return true;
    return context->ancestor ? start_later(image, context->ancestor, context->process, failure)
                             : start_first(image, context->process, context->access_logs, failure);
}
