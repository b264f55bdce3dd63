/*
 * This module lets the tracer act on files as a traced thread would, with no right that it lacks.
 */
#pragma once

#include "base/common.h"

#define MAX_GROUPS 64

/* This structure is part of the undo log's format. The ids are the file system ids. */
struct credentials {
    uint64_t capabilities;
    uint32_t user, group;
    uint32_t group_count, reserved;
    uint32_t groups[MAX_GROUPS]; /* Any further groups are left out. */
};

bool credentials_read(struct credentials *credentials, int tid);
bool credentials_have_group(const struct credentials *credentials, uint32_t group);

/* Returns false if the tracer can't take them. Either way, credentials_resume has to follow. */
bool credentials_assume(const struct credentials *credentials);
void credentials_resume(bool *unused);

/* Takes the credentials until the end of the block, and declares `is_acting` with the result. */
#define ACT_AS(is_acting, credentials)                                                             \
    SCOPED(credentials_resume) bool is_acting = credentials_assume(credentials)
