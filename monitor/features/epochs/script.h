/* The steps that the program has taken since its clone was last given any. */
#pragma once

#include "shared/translation/protocol.h"

struct script {
    char *bytes;
    size_t size, capacity;
};

void script_add(struct script *script, struct step step, const void *bytes);
/* Takes the step's bytes from its address. If they can't be read, the step is left out. */
void script_add_memory(struct script *script, struct step step, int tid);
void script_add_registers(struct script *script, enum step_kind kind,
                          const struct registers *registers);
void script_empty(struct script *script);
