#include "process.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#define DELETED " (deleted)"

int process_open(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static char *read_text(int process, const char *name) {
    SCOPED_FD fd = openat(process, name, O_RDONLY | O_CLOEXEC);
    char *text = NULL;
    for (size_t length = 0, capacity = 0;;) {
        if (capacity - length < ASC_PAGE_SIZE)
            text = resize(text, capacity = 2 * capacity + 2 * ASC_PAGE_SIZE, 1);
        ssize_t got = read(fd, text + length, capacity - length - 1);
        if (got < 0) {
            free(text);
            return NULL;
        }
        text[length += (size_t)got] = '\0';
        if (got == 0)
            return text;
    }
}

/* "start-end rwxp offset major:minor inode   path" */
static bool parse_executable(char *line, struct mapping *mapping) {
    mapping->start = strtoull(line, &line, 16);
    if (*line != '-')
        return false;
    mapping->end = strtoull(line + 1, &line, 16);
    if (strnlen(line, 6) < 6 || line[3] != 'x')
        return false;
    mapping->writable = line[2] == 'w';
    mapping->offset = strtoull(line + 6, &line, 16);
    mapping->inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    mapping->path = line += strspn(line, " ");

    size_t length = strlen(line), suffix = strlen(DELETED);
    mapping->deleted = length > suffix && strcmp(line + length - suffix, DELETED) == 0;
    if (mapping->deleted)
        line[length - suffix] = '\0';
    return true;
}

bool mappings_read(struct mappings *mappings, int process) {
    *mappings = (struct mappings){.text = read_text(process, "maps")};
    for (char *rest = mappings->text; rest;) {
        struct mapping mapping;
        if (!parse_executable(strsep(&rest, "\n"), &mapping))
            continue;
        mappings->items = resize(mappings->items, mappings->count + 1, sizeof mapping);
        mappings->items[mappings->count++] = mapping;
    }
    return mappings->text != NULL;
}

void mappings_free(struct mappings *mappings) {
    free(mappings->items);
    free(mappings->text);
}

const struct mapping *mapping_at(const struct mappings *mappings, uint64_t address) {
    for (size_t i = 0; i < mappings->count; i++)
        if (address >= mappings->items[i].start && address < mappings->items[i].end)
            return &mappings->items[i];
    return NULL;
}

bool mapping_is_file(const struct mapping *mapping) {
    static const char *const anonymous[] = {"/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage"};
    for (size_t i = 0; i < ASC_COUNT(anonymous); i++)
        if (strncmp(mapping->path, anonymous[i], strlen(anonymous[i])) == 0)
            return false;
    return mapping->path[0] == '/';
}

bool mapping_open(const struct mapping *mapping, int root, struct elf_file *elf) {
    elf->fd = -1;
    /* The kernel names a file from the reader's root where it can, and else from the process's. */
    return !mapping->deleted &&
           (elf_open(elf, root, mapping->path + 1) || elf_open(elf, AT_FDCWD, mapping->path));
}

struct asc_file_identity process_standard_error(int process) {
    struct stat status = {0};
    fstatat(process, "fd/2", &status, 0);
    return (struct asc_file_identity){status.st_dev, status.st_ino};
}

int process_status_field(int process, const char *name) {
    SCOPED_MEMORY char *status = read_text(process, "status");
    char label[32];
    snprintf(label, sizeof label, "\n%s:", name);
    const char *line = status ? strstr(status, label) : NULL;
    return line ? atoi(line + strlen(label)) : -1;
}
