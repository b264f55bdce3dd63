/* Epoch replay as hooks of the tracer. docs/internals/epochs.md has the design. */
#pragma once

#include "tracer/tracer.h"

typedef enum next_step enforcer(struct task *task, const struct asc_call *call,
                                uint32_t filter_data);

/* A program that is replayed, or one of its clones. Only for those, these two come first. */
bool epochs_concern(const struct task *task);
enum next_step epochs_called(struct task *task, const struct asc_call *call, uint32_t filter_data,
                             enforcer *enforce);
int epochs_signalled(struct task *task, int signal);

void epochs_returned(struct task *task, bool has_returned);
/* `may_go_on` is what the checks have said. */
bool epochs_let_go_on(struct task *task, bool may_go_on);
void epochs_born(struct task *parent, struct task *child);
/* At its end, or an exec. */
void epochs_left(struct task *task);
bool epochs_take_news(void);
bool epochs_expect_news(void);
