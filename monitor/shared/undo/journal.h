/*
 * One process's undo log. Each change is in the file before its call runs, so that another process
 * can undo it if the tracer dies. docs/reference/formats.md has the layout.
 */
#pragma once

#include "base/files.h"
#include "credentials.h"
#include "home.h"

#define JOURNAL_VERSION 1

enum change_kind {
    WRITTEN, /* or truncated; the bytes that it replaces are saved */
    MODE_SET,
    CREATED, /* a file or a folder */
    REMOVED, /* a regular file's name; all its bytes are saved */
    LINKED,  /* the first name is the new one */
    MOVED,   /* from the first name to the second, which was free */
    CHANGE_KINDS,
};

/* Followed by its names and its saved bytes. */
struct change {
    uint32_t kind;
    uint32_t is_settled; /* its call has succeeded, and `after` is known */
    struct credentials actor;
    struct sighting before, after;
    struct asc_file_identity folders[2];
    uint64_t offset, saved_size;
    uint32_t name_sizes[2];
};

/* A change, with the descriptors held since its call. These are -1 in a log that was loaded. */
struct entry {
    struct change change;
    char *names[2];
    int file, folders[2];
    uint64_t position;      /* in the log */
    uint64_t pending_check; /* the latest before it */
};

struct journal_header {
    char magic[8];
    uint32_t version, pid;
    uint64_t first, end; /* of the changes that may still have to be undone */
    char boot[40];
    char program[256];
};

struct journal {
    const struct home *home;
    int file; /* -1 until the first change */
    char name[32];
    bool is_broken;
    struct journal_header header;
    struct entry **entries; /* oldest first */
    size_t count;
};

struct entry *entry_new(enum change_kind kind, const struct credentials *actor);
void entry_free(struct entry **entry);
uint64_t entry_saved_at(const struct entry *entry);

void journal_init(struct journal *journal, const struct home *home, int pid, const char *program);
/* Removes its file, unless it still has changes. */
void journal_close(struct journal *journal);

/* Bounds the disk space of one log, and the descriptors of all. */
bool journal_has_room(const struct journal *journal, uint64_t saved_size);
/* Takes the entry, even if it fails. Its saved bytes come from `source`. */
bool journal_add(struct journal *journal, struct entry *entry, int source);
void journal_settle(struct journal *journal, struct entry *entry);
void journal_drop_newest(struct journal *journal, size_t count);
/* Makes the changes final that precede this pending check. */
void journal_commit(struct journal *journal, uint64_t pending_check);

enum loading { LOADED, IN_USE, UNUSABLE };

/* Locks it. UNUSABLE comes with a reason in `failure`. */
enum loading journal_load(struct journal *journal, const struct home *home, const char *name,
                          struct failure *failure);
