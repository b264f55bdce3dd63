/* Makes sure, at the very start, that a service copy is not outdated. */
#include "admission/cstring.h"
#include "deployment.h"
#include "verify/heap.h"
#include "verify/own_maps.h"

/* More than one is needed only if another refresh overtakes the start. */
#define MAX_RESTARTS 3

struct deployment deployment;

const char *path_in_root(struct asc_text text, const char *rest) {
    text.capacity--;
    asc_put(&text, deployment.root);
    asc_put(&text, rest);
    text.bytes[text.length] = '\0';
    return text.bytes;
}

/* The table has not been checked yet, but whoever could alter it could alter this code too. */
static void find_deployment(void) {
    struct asc_table table;
    bool is_intact = !asc_table_parse(&table, own_table(), preamble.table_size);
    const struct asc_service *service = is_intact ? asc_service_of(&table) : NULL;
    if (!service)
        refuse("", "this service copy is damaged", 0, HARDEN_AGAIN);
    deployment.root = table.strings + service->root;
    deployment.program = table.strings + service->program;
}

/* The root lies in the store. A directory that is missing has no stamps, and no copy to run. */
static void vet_directories(char *copy) {
    char verifier[VERIFIER_PATH_SIZE];
    find_verifier(verifier);
    const size_t root_length = asc_length(deployment.root);
    for (size_t end = asc_length(preamble.store) + 1, size = asc_length(copy); end < size; end++) {
        if (copy[end] != '/')
            continue;
        copy[end] = '\0';
        struct stat status;
        long result =
            end <= root_length ? SYSCALL(lstat, copy, &status) : SYSCALL(stat, copy, &status);
        if (result == 0 && !is_trusted(&status))
            refuse(copy, " could be altered by another user, so its copies are not trusted", 0,
                   "it must be no symlink, belong to root or to you, and be writable by its owner "
                   "only");
        copy[end] = '/';
    }
}

static _Noreturn void refuse_outdated(const char *failure) {
    char buffer[2 * ASC_MESSAGE_SIZE] = {0};
    struct asc_text cause = {.bytes = buffer, .capacity = sizeof buffer - 1};
    asc_put(&cause, " may have been upgraded, and its hardened copy was not refreshed: ");
    asc_put(&cause, failure);
    refuse(deployment.program, buffer, 0, "");
}

static bool has_replaced_library(const struct process_start *start) {
    struct asc_process process = {0};
    find_own_code(&process, start);
    bool is_found = false;
    for (size_t i = 0; i < process.mapping_count; i++)
        is_found |= process.mappings[i].kind == ASC_MAPPED_FILE && process.mappings[i].deleted;
    unmap_heap();
    return is_found;
}

/*
 * Each restart puts one more slash in front of the copy's path. That counts the restarts without a
 * trace in the arguments or the environment.
 */
static size_t count_restarts(const struct process_start *start, const char *copy) {
    const char *path = (const char *)auxv_get(start, AT_EXECFN);
    for (size_t count = 0; path && path[count] == '/'; count++)
        if (asc_same_string(path + count, copy))
            return count;
    return 0;
}

void ensure_current(const struct process_start *start) {
    if (deployment.root)
        return;
    find_deployment();
    char path[MAX_RESTARTS + PATH_MAX], failure[ASC_MESSAGE_SIZE];
    char *copy = __builtin_memset(path, '/', MAX_RESTARTS) + MAX_RESTARTS;
    path_in_root((struct asc_text){.bytes = copy, .capacity = PATH_MAX}, deployment.program);
    vet_directories(copy);

    const enum change change = compare_stamps();
    const bool is_refreshed = change != NO_CHANGE && ask_for_refresh(failure);
    if (change == PROGRAM_HAS_CHANGED && !is_refreshed)
        refuse_outdated(failure);

    /* Even with current stamps, a mount may still hold the copy that a refresh has replaced. */
    struct stat running, newest;
    long result = SYSCALL(stat, copy, &newest);
    if (result < 0 && change == PROGRAM_HAS_CHANGED)
        refuse(copy, " can't be found after its refresh", result, HARDEN_AGAIN);
    const bool is_replaced = result == 0 && SYSCALL(stat, "/proc/self/exe", &running) == 0 &&
                             !is_same_file(&running, &newest);
    if (!is_replaced && !(is_refreshed && has_replaced_library(start)))
        return;

    const size_t restarts = count_restarts(start, copy);
    result = restarts < MAX_RESTARTS
                 ? SYSCALL(execve, copy - restarts - 1, start->arguments, start->environment)
                 : -ELOOP;
    /* If only the libraries are outdated, admission decides. */
    if (is_replaced)
        refuse(copy, " is newer than the copy that was started, and can't be executed", result,
               "restart the unit");
}
