/* The translator's main loop. It replays one epoch in a clone, by following the epoch's script. */
#include <linux/prctl.h>

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/digests.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/secret.h"
#include "programs/translator/clone/undefined.h"
#include "programs/translator/taint/taint.h"
#include "programs/translator/x86_64/frames.h"
#include "programs/translator/x86_64/run.h"
#include "repeat.h"

__attribute__((section(".parameters"))) struct start_parameters parameters = {
    .version = PROTOCOL_VERSION, .entry = (uint64_t)start, .fault_entry = (uint64_t)after_fault};

static void receive(const struct step *step) {
    /* Bytes that the call left unchanged may be read-only, so an equal range is not written. */
    if (memcmp((const void *)step->address, step + 1, step->byte_count) != 0)
        memcpy((void *)step->address, step + 1, step->byte_count);
    taint_fill(step->address, step->size, step->is_input);
    if (step->is_input && parameters.hint_count)
        secret_scan(step->address, step->size, machine.registers.address);
}

static void apply_result(const struct registers *registers) {
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (machine.registers.general[reg] != registers->general[reg])
            taint_fill(reg * sizeof(uint64_t), sizeof(uint64_t), false);
    set_registers(registers);
}

static void run_step(const struct step *step) {
    const void *bytes = step + 1;
    switch ((enum step_kind)step->kind) {
    case STEP_START:
        return set_registers(bytes);
    case STEP_RUN:
        return run_to_call(bytes);
    case STEP_RUN_TO:
        return run_to_goal(bytes);
    case STEP_COMPARE:
        return compare_with_goal();
    case STEP_EXPECT:
        if (differs(&(struct comparison){.own = (const uint8_t *)step->address,
                                         .expected = bytes,
                                         .size = step->byte_count,
                                         .address = step->address}))
            fail_epoch(OTHER_MEMORY, step->address);
        return;
    case STEP_RECEIVE:
        return receive(step);
    case STEP_REPEAT:
        return repeat(bytes);
    case STEP_COVER:
        return taint_cover(step->address, step->size);
    case STEP_REGISTERS:
        return apply_result(bytes);
    case STEP_VECTORS:
        return set_vectors(bytes, step->byte_count);
    case STEP_ENTER_HANDLER:
        return frame_save_taint(step->address);
    case STEP_LEAVE_HANDLER:
        frame_restore_taint();
        return set_registers(bytes);
    }
}

_Noreturn void replay_epoch(void) {
    SYSCALL(prctl, PR_SET_NAME, "asc-clone");
    SYSCALL(prctl, PR_SET_TSC, PR_TSC_ENABLE);
    if (parameters.reports_digests)
        REQUEST(TELL_DIGESTS, digest_state());

    uint64_t done = 0, size = REQUEST(ASK_FOR_SCRIPT, done);
    run_prepare();
    taint_prepare();
    for (;; size = REQUEST(ASK_FOR_SCRIPT, done)) {
        while (done < size) {
            const struct step *step = (const struct step *)(SCRIPT_AREA + done);
            run_step(step);
            done += step_size(step);
        }
        taint_catch_up();
        secret_resume_scanning();
    }
}
