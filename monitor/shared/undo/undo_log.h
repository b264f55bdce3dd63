/*
 * An undo log lists one process's speculative changes. Each change is in the file before its call
 * runs, so that another process can undo it if the tracer dies. docs/reference/formats.md has the
 * layout.
 */
#pragma once

#include "base/array.h"
#include "base/files.h"
#include "credentials.h"
#include "undo_area.h"

#define UNDO_LOG_VERSION 1

enum change_kind {
    WRITTEN, /* A file is written or truncated. The bytes that it loses are saved. */
    MODE_SET,
    CREATED, /* A file or a directory is created. */
    REMOVED, /* A regular file's name is removed. All its bytes are saved. */
    LINKED,  /* The first name is the new link, and the second is the existing file. */
    MOVED,   /* A file moves from the first name to the second, which was free. */
    CHANGE_KINDS,
};

/* In the log's file, a change is followed by its names and its saved bytes. */
struct change {
    uint32_t kind;
    uint32_t is_complete; /* The call has succeeded, and `after` is known. */
    struct credentials credentials;
    struct file_status before, after;
    struct asc_file_identity directories[2];
    uint64_t offset, saved_size;
    uint32_t name_sizes[2];
};

/* An entry is a change with the descriptors held since its call. They are -1 in a loaded log. */
struct entry {
    struct change change;
    char *names[2];
    int file, directories[2];
    uint64_t position; /* This is the change's offset in the log's file. */
    /* This is the number of the newest check that was pending at the change. */
    uint64_t pending_check;
};

struct undo_log_header {
    char magic[8];
    uint32_t version, pid;
    uint64_t first, end; /* The changes between these offsets may still have to be undone. */
    char boot[40];
    char program[256];
};

struct undo_log {
    const struct undo_area *area;
    int file; /* This is -1 until the first change. */
    char name[32];
    bool is_broken; /* The file doesn't match the entries, so nothing more is written to it. */
    struct undo_log_header header;
    ARRAY_FIELDS(struct entry *); /* The oldest entry comes first. */
};

struct entry *entry_new(enum change_kind kind, const struct credentials *credentials);
void entry_free(struct entry **entry);
/* Returns the offset of the entry's saved bytes in the log's file. */
uint64_t entry_saved_at(const struct entry *entry);

void undo_log_init(struct undo_log *undo_log, const struct undo_area *area, int pid,
                   const char *program);
/* Frees the entries, and removes the log's file unless it still lists changes. */
void undo_log_close(struct undo_log *undo_log);

/* Returns false if one more entry would take too much disk space or too many descriptors. */
bool undo_log_has_room(const struct undo_log *undo_log, uint64_t saved_size);
/* Takes ownership of the entry, even on failure. The bytes to save are read from `source`. */
bool undo_log_add(struct undo_log *undo_log, struct entry *entry, int source);
/* Records that the entry's call has succeeded, together with the entry's `after`. */
void undo_log_complete(struct undo_log *undo_log, struct entry *entry);
void undo_log_drop_newest(struct undo_log *undo_log, size_t count);
/* Forgets the changes that were made before this pending check, which makes them final. */
void undo_log_commit(struct undo_log *undo_log, uint64_t pending_check);

enum loading { LOADED, IN_USE, UNUSABLE };

/* Locks and reads the log with this name. UNUSABLE comes with a reason in `failure`. */
enum loading undo_log_load(struct undo_log *undo_log, const struct undo_area *area,
                           const char *name, struct failure *failure);
