/*
 * Protected paths. The LSM lets a file there run only if ascd has vouched for it. fanotify holds
 * each exec until a worker has had its say, so a file that was just installed runs at once.
 */
#pragma once

#include "daemon.h"

struct guard {
    int executions; /* fanotify, or -1 if nothing is protected */
    int changes;    /* inotify, for new folders */
    char *folders[ASC_LSM_PROTECTED];
    size_t count;
};

bool guard_add(struct guard *guard, const char *folder, struct failure *failure);
/* Replaces whatever an earlier ascd protected. */
bool guard_start(struct guard *guard, const struct kernel *kernel, struct failure *failure);
void guard_notice_changes(const struct guard *guard);

/* A file that is about to be executed, or -1. */
int guard_next(const struct guard *guard);
/* A worker's job. */
void guard_vouch(const struct daemon *daemon, int file);
/* Lets the exec go on to the LSM, and closes the file. */
void guard_release(const struct guard *guard, int file);

/* A pattern for this name alone, or with `suffix`. False if it doesn't fit. */
bool as_pattern(char *pattern, size_t size, const char *name, const char *suffix);
