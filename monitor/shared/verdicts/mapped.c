/* Finds a file among a process's shared mappings, and keeps the list of such files. */
#include "mapped.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/process.h"

/* Btrfs and overlays give a mapping another device than stat does, so only its inode counts. */
static bool find_mapping(int tid, struct mapped_file *mapped, bool must_be_writable) {
    struct file_status file;
    file_status_at(mapped->file, "", &file);
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, tid);
    for (size_t i = 0; i < mappings.count; i++) {
        const struct asc_mapping *each = &mappings.items[i];
        if (each->kind == ASC_MAPPED_FILE && each->inode == file.identity.inode && each->shared &&
            (each->writable || !must_be_writable)) {
            mapped->start = each->start;
            mapped->end = each->end;
            return true;
        }
    }
    return false;
}

bool is_mapped_for_writing(int tid, struct mapped_file *mapped) {
    return find_mapping(tid, mapped, true);
}

/* The link's mode in map_files says whether the file at that range is open for writing. */
bool is_still_mapped(int tid, struct mapped_file *mapped) {
    struct proc_path range =
        proc_path(tid, "map_files/%" PRIx64 "-%" PRIx64, mapped->start, mapped->end);
    struct file_status link;
    return (file_status_at(AT_FDCWD, range.path, &link) && link.mode & S_IWUSR) ||
           find_mapping(tid, mapped, false);
}

bool mapped_files_add(struct mapped_files *list, struct mapped_file mapped) {
    struct file_status added, listed;
    file_status_at(mapped.file, "", &added);
    for (size_t i = 0; i < list->count; i++)
        if (file_status_at(list->items[i].file, "", &listed) &&
            is_same_file(listed.identity, added.identity))
            return true;
    if ((mapped.file = fcntl(mapped.file, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    ARRAY_APPEND(list, mapped);
    return true;
}

void mapped_files_remove(struct mapped_files *list, size_t index) {
    close(list->items[index].file);
    ARRAY_REMOVE(list, index);
}

void mapped_files_free(struct mapped_files *list) {
    while (list->count)
        mapped_files_remove(list, 0);
    ARRAY_FREE(list);
}
