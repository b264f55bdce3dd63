/* Prepares the SIGSYS handler's context, as the verifier does for a program that it admits. */
#include "verify.h"

#include <linux/fcntl.h>

#include "admission/cstring.h"
#include "admission/service.h"
#include "admission/sigsys.h"
#include "core/text.h"
#include "files.h"
#include "seal/collector.h"
#include "seal/log_place.h"
#include "support/ancestors.h"

#define W_OK 2

/* `prefix` is the variable's name and the equals sign. */
static const char *value_of(char **environment, const char *prefix) {
    for (; *environment; environment++)
        if (starts_with(*environment, prefix))
            return *environment + asc_length(prefix);
    return NULL;
}

static bool exists(const char *path) {
    struct stat status;
    return SYSCALL(stat, path, &status) == 0;
}

static void rotate(const char *log) {
    char previous[ASC_LOG_PATH_SIZE + sizeof ASC_ROTATED_SUFFIX] = {0};
    struct asc_text text = ASC_TEXT(previous);
    asc_put(&text, log);
    asc_put(&text, ASC_ROTATED_SUFFIX);
    SYSCALL(rename, log, previous);
}

static void prepare_log(struct asc_context *prepared, char **environment) {
    bool is_writable = SYSCALL(access, preamble.store, W_OK) == 0;
    if (!asc_log_path(prepared->log, is_writable ? preamble.store : NULL,
                      value_of(environment, "XDG_STATE_HOME="), value_of(environment, "HOME=")))
        return;
    struct stat status;
    if (SYSCALL(lstat, prepared->log, &status) < 0)
        asc_list_missing_directories(prepared, exists);
    else if (status.st_size >= ASC_LOG_LIMIT && !are_files_ruled())
        rotate(prepared->log);
}

/* A copy's root is STORE/services/UNIT/NUMBER, with a plus sign for each backslash in UNIT. */
static void name_unit_of_copy(struct asc_collector *collector, const char *root) {
    const char *end = file_name(root) - 1, *name = end;
    while (name > root && name[-1] != '/')
        name--;
    for (size_t i = 0; name + i < end && i < sizeof collector->unit - 1; i++)
        collector->unit[i] = name[i] == '+' ? '\\' : name[i];
}

static void read_unit(struct asc_collector *collector) {
    char cgroups[ASC_CGROUPS_SIZE];
    struct stat status;
    long fd = open_regular("/proc/self/cgroup", O_RDONLY, &status);
    if (fd < 0)
        return;
    long size = SYSCALL(read, fd, cgroups, sizeof cgroups - 1);
    SYSCALL(close, fd);
    cgroups[size > 0 ? size : 0] = '\0';
    asc_find_service(collector, cgroups);
}

static void find_collector(struct asc_collector *collector, const struct asc_table *table) {
    if (!asc_address_collector(collector, preamble.store) || !exists(collector->addresses[0].path))
        return;
    const struct asc_service *service = asc_service_of(table);
    if (service && is_proc_hidden())
        name_unit_of_copy(collector, table->strings + service->root);
    else
        read_unit(collector);
}

void prepare_context(struct asc_context *prepared, const struct own_layout *own, char **environment,
                     bool logs) {
    __builtin_memset(prepared, 0, sizeof *prepared);
    struct stat status;
    if (SYSCALL(fstat, 2, &status) == 0)
        prepared->standard_error =
            (struct asc_file_identity){.device = status.st_dev, .inode = status.st_ino};
    if (logs) {
        prepare_log(prepared, environment);
        find_collector(&prepared->collector, &own->layout.table);
    }
    asc_describe_code(&own->layout, own->program, prepared);
}
