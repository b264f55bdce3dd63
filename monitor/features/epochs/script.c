/* Encodes steps as shared/translation/protocol.h describes. */
#include "script.h"

#include "base/common.h"
#include "tracer/tracee.h"

/* A script that has held more than this gives the memory back. */
#define LARGEST_KEPT (1 << 20)

static void *add(struct script *script, struct step step) {
    size_t size = step_size(&step);
    ARRAY_RESERVE(script, script->count + size);
    struct step *added = (struct step *)(script->items + script->count);
    script->count += size;
    /* The last word may have padding, which must be zero. */
    memset(script->items + script->count - sizeof(uint64_t), 0, sizeof(uint64_t));
    *added = step;
    return added + 1;
}

void script_add(struct script *script, struct step step, const void *bytes) {
    void *place = add(script, step);
    if (step.byte_count)
        memcpy(place, bytes, step.byte_count);
}

void script_add_memory(struct script *script, struct step step, int tid) {
    if (!tracee_read_memory(tid, step.address, add(script, step), step.byte_count))
        script->count -= step_size(&step);
}

void script_add_registers(struct script *script, enum step_kind kind,
                          const struct registers *registers) {
    script_add(script, (struct step){.kind = (uint16_t)kind, .byte_count = sizeof *registers},
               registers);
}

void script_empty(struct script *script) {
    script->count = 0;
    if (script->capacity > LARGEST_KEPT)
        ARRAY_FREE(script);
}
