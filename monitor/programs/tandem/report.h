/* Tells the asc command how the run has ended, in one line of JSON. It finds the words. */
#pragma once

#include <stdio.h>

#include "features/replay/follower.h"

enum ending { AGREED, DEVIATED, ABANDONED };

/* `source` is where to look for the calls that follow a deviation, and may be NULL. */
void report_to(FILE *stream, const struct source *source);
/* Two more calls have agreed. */
void report_progress(void);

/* Each ends this process. No rule would help with a final deviation. */
_Noreturn void report_deviation(const struct meeting *meeting);
_Noreturn void report_final_deviation(const struct meeting *meeting, const char *reason);
_Noreturn void report_end(int status);

void put_call(FILE *stream, const struct record *call);
