/* Collects the steps that the program has taken since its clone was last given any. */
#pragma once

#include "base/array.h"
#include "shared/translation/protocol.h"

struct script {
    ARRAY_FIELDS(char); /* These are the encoded steps. */
};

void script_add(struct script *script, struct step step, const void *bytes);
/* Reads the step's bytes from its address in the thread. If that fails, the step is left out. */
void script_add_memory(struct script *script, struct step step, int tid);
void script_add_registers(struct script *script, enum step_kind kind,
                          const struct registers *registers);
void script_empty(struct script *script);
