/*
 * Each of these functions logs a change that the task's call is about to make. It returns false
 * unless the task's own credentials would suffice to undo the change exactly. `file` is an O_PATH
 * descriptor, and paths start at the directory `root`.
 */
#pragma once

#include "shared/verdicts/speculation.h"

bool log_writing(struct task *task, int file, uint64_t offset, uint64_t length);
bool log_mode(struct task *task, int file);
bool log_creation(struct task *task, int root, const char *path);
bool log_link(struct task *task, int file, int root, const char *path);
bool log_removal(struct task *task, int file, int root, const char *path);
bool log_move(struct task *task, int file, int root, const char *from, const char *to);
