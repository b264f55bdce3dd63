/* Runs one hook of each feature, in the order that feature.h describes. */
#pragma once

#include "feature.h"

/* The list ends with NULL, and must last as long as the tracer. */
void features_use(const struct feature *const *list);

bool features_admit(const struct admission_context *context, struct failure *failure);
uint32_t features_capabilities(const struct image *first);
/* Adds the calls of the features that this program uses, or with NULL, those of all features. */
void features_add_calls(uint8_t set[ASC_NUMBER_COUNT / 8], const struct asc_header *header);
bool features_have_helper(helper_main *helper);

/* Takes a stopped task's call all the way through the list and the site check. */
enum next_step features_decide_call(struct task *task);
bool features_answer_request(struct task *task, const struct asc_call *call);
void features_stopped(struct task *task);
bool features_returned(struct task *task);
bool features_may_resume(struct task *task);

/* Returns the signal to deliver, or zero. */
int features_filter_signal(struct task *task, int signal);
bool features_handle_interruptions(void);

void features_born(struct task *parent, struct task *child);
void features_executed(struct task *task);
void features_gone(struct task *task);

bool features_take_events(void);
bool features_expect_events(void);
