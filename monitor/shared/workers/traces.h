/* The pool's part in protected variables: it checks the full buffers of one tree's traces. */
#pragma once

#include "core/trace.h"

/*
 * From here on, the tree's processes notice if this thread dies. Returns the word by which they
 * wake a worker, or NULL.
 */
uint32_t *traces_adopt(int file);
/* Does nothing unless some have been adopted. False if no buffer was full. */
bool traces_check_full_buffers(void);
void traces_free_those_of_the_dead(void);
