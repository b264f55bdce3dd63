/* Moves taint between the registers and their copies in a signal frame. */
#include "frames.h"

#include <sys/ucontext.h>

#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/taint/taint.h"

static const mcontext_t *context_in(uint64_t frame) {
    return &((const ucontext_t *)(frame + sizeof(void *)))->uc_mcontext;
}

static void transfer(enum record_kind kind, const mcontext_t *context) {
    static const uint8_t places[GENERAL_REGISTERS] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++) {
        taint_note(make_record(kind, 8 * reg, (uint64_t)&context->gregs[places[reg]], 8, false));
        if (context->fpregs)
            taint_note(make_record(kind, VECTORS + WIDEST * reg,
                                   (uint64_t)&context->fpregs->_xmm[reg], LANE, false));
    }
}

void frame_save_taint(uint64_t frame) {
    transfer(STORE, context_in(frame));
}

/* sigreturn is an indirect branch to the saved rip, so that address must not be tainted. */
void frame_restore_taint(void) {
    const mcontext_t *context = context_in(machine.registers.general[RSP] - sizeof(void *));
    taint_note(make_record(LOAD, SCRATCH, (uint64_t)&context->gregs[REG_RIP], 8, false));
    taint_note(make_record(ASSERT, SCRATCH, machine.registers.address, 8, false));
    transfer(LOAD, context);
}
