/* The dispatch loop, which enters translated code and handles each exit from it. */
#include "run.h"

#include <asm/prctl.h>

#include "cache.h"
#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/digests.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/undefined.h"
#include "programs/translator/taint/log.h"
#include "programs/translator/taint/taint.h"
#include "strings.h"
#include "translate.h"
#include "x87.h"

#define ARITHMETIC_FLAGS 0x8d5
#define DIRECTION_FLAG 0x400
#define TRAP_FLAG 0x100

static struct registers *const now = &machine.registers;
static const struct registers *probed_goal;

/* Zydis's stack protector reads its canary through fs, even before a static program has set fs. */
static void set_fs_base(uint64_t base) {
    static uint64_t dummy_tls[8];
    SYSCALL(arch_prctl, ARCH_SET_FS, base ? base : (uint64_t)dummy_tls);
}

void run_prepare(void) {
    now->fs_base = parameters.fs_base;
    now->gs_base = parameters.gs_base;
    if (!now->fs_base)
        set_fs_base(0);
    cache_forget_all();
}

void set_registers(const struct registers *registers) {
    if (now->fs_base != registers->fs_base || now->gs_base != registers->gs_base) {
        set_fs_base(registers->fs_base);
        SYSCALL(arch_prctl, ARCH_SET_GS, registers->gs_base);
        cache_forget_all();
    }
    *now = *registers;
    now->flags &= ~(uint64_t)TRAP_FLAG;
}

_Noreturn void report_fault(void) {
    /* A taint alarm that is still in the log explains more than the fault that it has caused. */
    static bool has_faulted_before;
    if (!has_faulted_before) {
        has_faulted_before = true;
        taint_catch_up();
    }
    fail_epoch(HAS_FAULTED, now->address);
}

static _Noreturn void diverge(enum clone_error error) {
    taint_catch_up();
    fail_epoch(error, now->address);
}

static const uint8_t *block_at(uint64_t address) {
    uint8_t *block = cache_find(address);
    if (block)
        return block;
    block = code;
    cache_add(address, block);
    if (probed_goal && address == probed_address)
        emit_probe(probed_goal);
    translate_block(address);
    return block;
}

/* Compares the general registers, except those whose bit is set in `overwritten`. */
static bool has_registers_of(const struct registers *goal, unsigned overwritten) {
    for (unsigned reg = 0; reg < GENERAL_REGISTERS; reg++)
        if (!(overwritten >> reg & 1) &&
            differs(&(struct comparison){.own = (const uint8_t *)&now->general[reg],
                                         .expected = (const uint8_t *)&goal->general[reg],
                                         .size = sizeof(uint64_t)}))
            return false;
    return true;
}

/* Returns the translated code at which to resume, or NULL if this exit ends the run. */
static const uint8_t *handle_exit(const struct exit exit) {
    switch (exit.kind) {
    case EXIT_ALARM:
        raise_alarm(exit.address);
        return exit.code;
    case EXIT_LOG_IS_FULL:
        log_close_segment();
        if (!exit.address || !taint_leave_log())
            return exit.code;
        restore_spilled_registers();
        cache_forget_all();
        now->address = exit.address;
        return block_at(now->address);
    case EXIT_MASKED_MOVE:
        run_masked_move(&exit.move);
        return exit.code;
    case EXIT_STORES_STATE:
        x87_restore_original_address();
        if (exit.xsave_form != NO_XSAVE)
            xsave_prepare(exit.xsave_form, machine.state_image);
        return exit.code;
    case EXIT_HAS_ENVIRONMENT:
        x87_replace_pointers(machine.state_image);
        return exit.code;
    case EXIT_PROBE:
        return has_registers_of(probed_goal, 0) && has_reached_goal() ? NULL : exit.code;
    default:
        now->address = exit.kind == EXIT_INDIRECT ? machine.target : exit.address;
    }
    if (exit.kind == EXIT_UNTRANSLATABLE || exit.kind == EXIT_UNREADABLE)
        diverge(exit.kind == EXIT_UNREADABLE ? OTHER_PATH : UNTRANSLATABLE);
    if (exit.kind == EXIT_CALL)
        return NULL;
    if (exit.kind == EXIT_STRING)
        run_string(probed_goal);

    bool has_lost_exit = cache_make_room();
    const uint8_t *block = block_at(now->address);
    if (exit.kind == EXIT_INDIRECT)
        cache_add_landing(now->address, block);
    else if (exit.kind == EXIT_BRANCH && !has_lost_exit)
        set_jump_target(exit.code, block);
    return block;
}

static void run_from(const uint8_t *block) {
    for (; block; block = handle_exit(*exit_taken()))
        enter_code(block);
}

void run_to_call(const struct registers *goal) {
    if (taint_leave_log())
        cache_forget_all();
    cache_make_room();
    run_from(block_at(now->address));
    if (now->address != goal->address)
        diverge(OTHER_PATH);
    /* The syscall instruction had overwritten rcx and r11 before the tracer saw them. */
    if (!has_registers_of(goal, 1 << RCX | 1 << R11))
        diverge(OTHER_REGISTERS);
    /* An instruction may leave flags undefined, and only cores of one kind then agree on them. */
    uint64_t compared = DIRECTION_FLAG | (parameters.processor.is_hybrid ? 0 : ARITHMETIC_FLAGS);
    if ((now->flags ^ goal->flags) & compared)
        diverge(OTHER_REGISTERS);
}

void run_to_goal(const struct registers *goal) {
    probed_goal = goal;
    probed_address = goal->address;
    taint_leave_log();
    cache_forget_all();
    run_from(block_at(now->address));
    if (exit_taken()->kind != EXIT_PROBE)
        diverge(OTHER_PATH);
    cache_make_room();
    const uint8_t *last_check = code;
    translate_last_check(goal->address);
    run_from(last_check);
}
