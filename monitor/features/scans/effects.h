/* What a call would do while checks are pending. Whatever is not understood here is FINAL. */
#pragma once

#include "shared/verdicts/speculation.h"

enum effect {
    HARMLESS,
    FINAL,     /* it has to wait */
    UNCERTAIN, /* it depends on memory, names or descriptors that a sibling could change */
    FORESEEN,  /* all that it can change is in the undo log */
};

/* Never FORESEEN. */
enum effect effect_at_a_glance(const struct task *task, const struct asc_call *call);
/* With the siblings standing still: FORESEEN or FINAL. */
enum effect foresee(struct task *task, const struct asc_call *call);
/* Once the call has returned. A negative result takes its entries out of the log again. */
void settle(struct task *task, int64_t result);
