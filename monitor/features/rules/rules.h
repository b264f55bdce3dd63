/* The deep rules as hooks of the tracer: for calls that their site allows, and for plain children.
 */
#pragma once

#include "tracer/bindings.h"
#include "tracer/tracer.h"

/* An image gets its window before any call of its own is judged. GO_ON once that is over. */
enum next_step deep_set_up_window(struct task *task, const struct asc_call *call);

enum next_step deep_called(struct task *task, const struct asc_call *call);
bool deep_returned(struct task *task);
void deep_born(struct task *parent, struct task *child);
void deep_executed(struct task *task);
void deep_gone(struct task *task);
