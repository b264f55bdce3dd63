/*
 * Tells the asc command how the run has ended, in one line of JSON. That command words the message
 * for the user.
 */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "features/replay/replay_session.h"

/* These are asc-tandem's exit statuses, from best to worst. */
enum outcome { AGREED, DEVIATED, ABANDONED };

/* `source` is where to look for the calls that follow a deviation, and may be NULL. */
void report_to(FILE *stream, const struct source *source);
/* Counts one more pair of calls that agree. */
void report_progress(void);

/* Each of these ends the process. A deviation is final if no rewrite rule could excuse it. */
_Noreturn void report_deviation(const struct rendezvous *rendezvous);
_Noreturn void report_final_deviation(const struct rendezvous *rendezvous, const char *reason);
_Noreturn void report_end(int status);

/* Writes the call's number and fields, or null if `call` is NULL. */
void put_call(struct json *json, const char *key, const struct record *call);
