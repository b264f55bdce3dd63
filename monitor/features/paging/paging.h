/*
 * The tracer's part: it starts an opener for an encrypted child, and shows each new address space
 * to its pager. A fork's faults go nowhere by themselves, and it would read absent pages as zeros.
 */
#pragma once

#include "tracer/tasks.h"

/* Returns whether the call was a runtime's request about its pages. */
bool paging_answers(struct task *task, const struct asc_call *call, const struct image *first);
void paging_born(const struct task *parent, struct task *child);
/* Before a new task runs. */
void paging_prepare(struct task *task);
/* At an exec, or the task's end. */
void paging_left(struct task *task);

bool paging_is_active(void);
/* Kills the programs whose pager has failed. */
void paging_take_news(void);
