/* Reports a refusal as an event in the log, and as a line on the program's standard error. */
#pragma once

#include "core/event.h"
#include "tasks.h"

struct refusal {
    struct asc_call call;
    enum asc_verdict violation;
    struct asc_details details;
};

/* `image` is the one whose policy is violated, and says where the log is. */
void explain(const struct task *task, const struct image *image, const struct refusal *refusal,
             enum asc_action action);
/* Writes the line only if descriptor 2 is still the file that it was at the image's admission. */
void explain_in_line(const struct image *image, int process, const struct asc_text *line);
