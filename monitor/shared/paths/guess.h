/*
 * Most absolute paths have no symlink, so they are their own names. An open can assume that without
 * a walk, provided that it runs with RESOLVE_NO_SYMLINKS: the kernel then refuses a wrong guess.
 */
#pragma once

#include "walk.h"

/* Fills in `destination` as if the path had no symlink. Returns false if it needs a walk. */
bool guess_destination(struct destination *destination, const char *path);
/* Notes that a walk has met a symlink with this name, so that no later guess goes through it. */
void guess_note_link(const char *name);
