/*
 * This module works out what a call would do while checks are pending. Any call that it doesn't
 * understand counts as IRREVERSIBLE.
 */
#pragma once

#include "shared/verdicts/speculation.h"

enum effect {
    HARMLESS,
    IRREVERSIBLE, /* The call has to wait for the verdicts. */
    /* The effect depends on memory, names or descriptors that a sibling could change. */
    UNCERTAIN,
    LOGGED, /* All that the call can change is in the undo log. */
};

/* Classifies a call while its siblings may be running. It never returns LOGGED. */
enum effect classify_effect(const struct task *task, const struct asc_call *call);
/*
 * Tries to log an UNCERTAIN call, whose siblings must be stopped. Returns LOGGED or IRREVERSIBLE.
 */
enum effect log_effects(struct task *task, const struct asc_call *call);
/* Completes the entries of a call that has returned. A negative result removes them again. */
void finish_logged_call(struct task *task, int64_t result);
