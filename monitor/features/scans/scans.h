/* The checks as hooks of the tracer. docs/internals/scanning.md has the design. */
#pragma once

#include "tracer/tasks.h"

enum gate {
    GATE_OPEN,
    GATE_OPEN_AND_WATCHED, /* the call's return must be reported */
    GATE_SHUT,             /* for now */
    GATE_REFUSED,          /* the call has been answered */
};

enum gate checks_called(struct task *task, const struct asc_call *call);
/* After an open gate: the call will be made again later, or it is on its way. */
void checks_postponed(struct task *task);
void checks_released(struct task *task);
void checks_returned(struct task *task);

bool checks_let_go_on(struct task *task);
void checks_born(struct task *parent, struct task *child);
void checks_executed(struct task *task);
void checks_gone(struct task *task);
bool checks_take_news(void);
bool checks_expect_news(void);
