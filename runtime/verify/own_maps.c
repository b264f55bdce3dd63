/* Collects the executable mappings from /proc/self/maps. */
#include "own_maps.h"

#include <linux/fcntl.h>

#include "admission/cstring.h"
#include "files.h"
#include "heap.h"
#include "support/ancestors.h"

/* Returns NULL on failure. The kernel gives about a page of text for each read. */
static char *read_text(long fd) {
    char *text = NULL;
    for (size_t length = 0;;) {
        text = heap_resize(text, length + ASC_PAGE_SIZE + 1, 1);
        long got = SYSCALL(read, fd, text + length, ASC_PAGE_SIZE);
        if (got <= 0) {
            text[length] = '\0';
            return got == 0 ? text : NULL;
        }
        length += (size_t)got;
    }
}

/* Ends the line with a zero, and returns the next line. */
static char *cut_line(char *line) {
    while (*line && *line != '\n')
        line++;
    if (*line)
        *line++ = '\0';
    return line;
}

bool read_own_maps(struct asc_process *process) {
    long fd = open_regular("/proc/self/maps", O_RDONLY, &(struct stat){0});
    if (fd < 0)
        return false;
    char *text = read_text(fd);
    SYSCALL(close, fd);

    struct asc_mapping *mappings = NULL, mapping;
    size_t count = 0;
    for (char *line = text, *next; line && *line; line = next) {
        next = cut_line(line);
        if (asc_parse_mapping(line, &mapping) && mapping.executable) {
            mappings = heap_resize(mappings, count + 1, sizeof mapping);
            mappings[count++] = mapping;
        }
    }

    *process = (struct asc_process){.mappings = mappings, .mapping_count = count};
    for (size_t i = 0; i < count; i++) {
        if ((uintptr_t)&preamble >= mappings[i].start && (uintptr_t)&preamble < mappings[i].end)
            process->runtime = &mappings[i];
        if (asc_same_string(mappings[i].path, "[vdso]"))
            process->vdso = (const char *)mappings[i].start;
    }
    return process->runtime;
}

bool find_own_code(struct asc_process *process, const struct process_start *start) {
    return is_proc_hidden() ? list_loaded_objects(process, start) : read_own_maps(process);
}
