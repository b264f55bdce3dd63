/* Admits a hardened program that starts inside a tree which has a tracer already. */
#pragma once

#include "tasks.h"

bool hello_is(const struct asc_call *call);
/* `ancestor` is the image whose filter the task has inherited. */
void hello_answer(struct task *task, const struct asc_call *call, const struct image *ancestor);
/* For a process whose calls don't really run, so that no other rule has anything to look at. */
void hello_answer_for_sites(struct task *task, const struct asc_call *call);
