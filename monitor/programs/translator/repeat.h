/*
 * Repeats a system call that changed the program's address space, so that it has the same result.
 */
#pragma once

#include "shared/translation/protocol.h"

void repeat(const struct repetition *call);
