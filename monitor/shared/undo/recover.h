/* Finishes the undo logs that a dead tracer has left. */
#pragma once

#include <stdio.h>

#include "home.h"

/* Each gets an event in the log, and a line in `report`. False if any remains. */
bool recover(const struct home *home, const struct store *store, FILE *report);
int recover_main(const char *store);
