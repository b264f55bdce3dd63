/*
 * The kernel drops an ignored signal at once, unless its target is traced. Then the signal wakes
 * it, and calls such as epoll_wait fail with an EINTR that the original program never sees. This
 * restarts them.
 */
#pragma once

#include "tasks.h"

void restart_on_signal(struct task *task, int signal);
void restart_on_call_stop(struct task *task);
