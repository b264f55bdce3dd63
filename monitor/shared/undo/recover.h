/* A recovery finishes the undo logs that dead tracers have left. */
#pragma once

#include <stdio.h>

#include "undo_area.h"

/* Writes an event and a line in `report` for each log. Returns false if any can't be finished. */
bool recover(const struct undo_area *area, const struct store *store, FILE *report);
/* Implements `asc recover` for the store at this path, and returns the exit status. */
int recover_main(const char *store);
