/* Tries something that a sandbox may kill for. */
#pragma once

#include <stdbool.h>

/* Returns zero if the attempt has succeeded, and otherwise an errno value. */
int attempt_in_child(bool (*attempt)(void));
