/* Which files a call has scanned, and the snapshots of them. False means that there is no room yet.
 */
#pragma once

#include "shared/verdicts/speculation.h"

bool scans_opens(const struct group *group);
bool scans_closes(const struct group *group);
bool scans_have_room(const struct group *group);

/* For the descriptors that the call closes or reads. */
bool scan_before(struct task *task, const struct asc_call *call);
/* For all that the last thread of a process leaves open. */
bool scan_at_end(struct task *task);
/* Does nothing if this file was scanned as it is now. */
bool scan_input(struct task *task, int fd);

struct input *input_at(struct speculation *speculation, int fd);
bool input_is_current(const struct input *input, const struct sighting *now);
bool is_last_thread(const struct task *task);
