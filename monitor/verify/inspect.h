/* Runs admission for another process, whose memory map and files it reads through /proc. */
#pragma once

#include "image.h"

/* A helper that the runtime has spawned asks this first. `version` is from the request. */
bool can_serve(uint32_t version, struct failure *failure);

/* The tracer finds its tasks in /proc by number, so /proc must be of the program's namespace. */
bool has_own_proc(const struct asc_request *request);

/* Checks the program that holds `preamble` and all that is mapped beside it, and places them. */
bool inspect_at_start(struct image *image, int process, uint64_t preamble, uint32_t user,
                      seal_check *check, struct failure *failure);
/* Does the same for ascd, with ascd's own store. The process must have ascd's root directory. */
bool inspect_for_daemon(struct image *image, int process, uint64_t preamble, const char *store,
                        seal_check *check, struct failure *failure);

/* Logs the start of a stale or unsealed program. It does nothing for any other program. */
void fallback_log(const struct image *image, int pid);

/*
 * Drops the rules that this kernel's Landlock takes, since the program's runtime enters it.
 * inspect_at_start has done so already. ascd must first give the kernel the table as it was sealed.
 */
void image_leave_to_landlock(struct image *image);
