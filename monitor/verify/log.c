/* Finds, rotates and appends to the log of events. */
#include "log.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "asc_events.h"

bool log_path(const struct store *store, char path[ASC_LOG_PATH_SIZE]) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    int length = ASC_LOG_PATH_SIZE;
    if (access(store->path, W_OK) == 0)
        length = snprintf(path, ASC_LOG_PATH_SIZE, "%s/" ASC_LOG_NAME, store->path);
    else if (state && state[0] == '/')
        length = snprintf(path, ASC_LOG_PATH_SIZE, "%s/asc/" ASC_LOG_NAME, state);
    else if (home && home[0] == '/')
        length = snprintf(path, ASC_LOG_PATH_SIZE, "%s/.local/state/asc/" ASC_LOG_NAME, home);
    return length < ASC_LOG_PATH_SIZE;
}

/*
 * The directories are made only at the first event, so a program that behaves leaves nothing in its
 * user's home.
 */
static void list_missing_directories(struct asc_context *context) {
    char directory[ASC_LOG_PATH_SIZE], *slash;
    strcpy(directory, context->log);
    for (size_t count = 0; count < ASC_LOG_DIRECTORIES && (slash = strrchr(directory, '/'));
         count++) {
        *slash = '\0';
        if (access(directory, F_OK) == 0)
            break;
        memmove(context->missing_directories[1], context->missing_directories[0],
                count * sizeof directory);
        strcpy(context->missing_directories[0], directory);
    }
}

static void prepare(const struct store *store, struct asc_context *context, bool rotates) {
    struct stat status;
    if (!log_path(store, context->log)) {
        context->log[0] = '\0';
    } else if (lstat(context->log, &status) < 0) {
        list_missing_directories(context);
    } else if (rotates && status.st_size >= ASC_LOG_LIMIT) {
        char previous[ASC_LOG_PATH_SIZE + 2];
        snprintf(previous, sizeof previous, "%s.1", context->log);
        rename(context->log, previous);
    }
}

void log_prepare(const struct store *store, struct asc_context *context) {
    prepare(store, context, true);
}

void log_append(const struct store *store, const struct asc_text *event, bool rotates) {
    struct asc_context context = {0};
    prepare(store, &context, rotates);
    for (size_t i = 0; i < ASC_LOG_DIRECTORIES && context.missing_directories[i][0]; i++)
        mkdir(context.missing_directories[i], 0755);
    SCOPED_FD log = open(context.log, ASC_LOG_FLAGS | O_NONBLOCK, ASC_LOG_MODE);
    (void)!write(log, event->bytes, event->length);
}
