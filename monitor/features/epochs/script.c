#include "script.h"

#include "base/common.h"
#include "tracer/tracee.h"

#define LARGEST_KEPT (1 << 20)

static void *add(struct script *script, struct step step) {
    size_t size = step_size(&step);
    if (script->size + size > script->capacity)
        script->bytes = resize(script->bytes, script->capacity = 2 * script->size + size, 1);
    struct step *added = (struct step *)(script->bytes + script->size);
    script->size += size;
    memset(script->bytes + script->size - sizeof(uint64_t), 0, sizeof(uint64_t));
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
        script->size -= step_size(&step);
}

void script_add_registers(struct script *script, enum step_kind kind,
                          const struct registers *registers) {
    script_add(script, (struct step){(uint16_t)kind, .byte_count = sizeof *registers}, registers);
}

void script_empty(struct script *script) {
    script->size = 0;
    if (script->capacity > LARGEST_KEPT) {
        free(script->bytes);
        *script = (struct script){0};
    }
}
