/*
 * The LSM lets a file under a protected path run only if ascd has vouched for it. fanotify holds
 * each exec until a worker has checked the file, so a file that was just installed runs at once.
 */
#pragma once

#include "daemon.h"

struct protection {
    int executions; /* This is the fanotify descriptor, or -1 if nothing is protected. */
    int changes;    /* This inotify descriptor reports new directories. */
    char *directories[ASC_LSM_PROTECTED];
    size_t count;
};

bool protection_add(struct protection *protection, const char *directory, struct failure *failure);
/* Replaces whatever an earlier ascd protected. */
bool protection_start(struct protection *protection, const struct kernel *kernel,
                      struct failure *failure);
void protection_notice_changes(const struct protection *protection);

/* Returns a descriptor of a file that is about to be executed, or -1. */
int protection_next(const struct protection *protection);
/* Runs in a worker, and marks the file for the LSM if it is an intact hardened program. */
void protection_vouch(const struct daemon *daemon, int file);
/* Lets the exec go on to the LSM, and closes the file. */
void protection_release(const struct protection *protection, int file);

/* Escapes `name` as a pattern, and appends `suffix` as it is. Returns false if that doesn't fit. */
bool as_pattern(char *pattern, size_t size, const char *name, const char *suffix);
