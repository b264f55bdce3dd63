/* Sends a thread's call through the trampoline, and takes a stopped thread out of it. */
#include "trampoline.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>

#include "core/abi_x86_64.h"
#include "tracer/registers_x86_64.h"
#include "tracer/tracee.h"

#define NO_CALL UINT64_MAX
/* Older versions of glibc don't name PTRACE_SET_SYSCALL_INFO. */
#define SET_SYSCALL_INFO 0x4212

_Static_assert(offsetof(struct trampoline_record, call.site) == RECORD_SITE &&
                   offsetof(struct trampoline_record, call.arguments) == RECORD_ARGUMENTS &&
                   offsetof(struct trampoline_record, call.number) == RECORD_NUMBER &&
                   offsetof(struct trampoline_record, errors) == RECORD_ERRORS,
               "the code's offsets");

extern const char trampoline_return[], trampoline_repeat[];

static uint64_t address_of(struct trampoline trampoline, const char *label) {
    return trampoline.code + ((uintptr_t)label - (uintptr_t)trampoline_code);
}

static bool is_between(struct trampoline trampoline, const char *first, const char *end,
                       uint64_t address) {
    return address >= address_of(trampoline, first) && address < address_of(trampoline, end);
}

/* Sets the call at a seccomp stop without reading the other registers. This needs Linux 6.16. */
static bool set_call_alone(int tid, const struct asc_call *call) {
    static bool is_unknown;
    struct __ptrace_syscall_info info = {.op = PTRACE_SYSCALL_INFO_SECCOMP,
                                         .seccomp.nr = call->number};
    memcpy(info.seccomp.args, call->arguments, sizeof call->arguments);
    if (is_unknown)
        return false;
    if (ptrace(SET_SYSCALL_INFO, tid, sizeof info, &info) == 0)
        return true;
    is_unknown = errno == EIO;
    return false;
}

void trampoline_enter(int tid, struct trampoline trampoline, const struct asc_call *replacement) {
    uint64_t address = address_of(trampoline, trampoline_return);
    struct asc_call call = *replacement;
    call.arguments[4] = trampoline.record;
    struct user_regs_struct r;
    if (set_call_alone(tid, &call)) {
        ptrace(PTRACE_POKEUSER, tid, REGISTER(rip), address);
    } else if (ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0) {
        set_arguments(&r, &call);
        r.orig_rax = call.number;
        /* The kernel takes its quick way back only if these two are equal. */
        r.rip = r.rcx = address;
        ptrace(PTRACE_SETREGS, tid, NULL, &r);
    }
}

bool trampoline_repeats(struct trampoline trampoline, const struct asc_call *original,
                        const struct asc_call *call, int64_t *result) {
    struct asc_call marked = *original;
    marked.arguments[4] = trampoline.record;
    marked.arguments[5] = call->arguments[5];
    *result = (int64_t)call->arguments[5];
    return asc_equal(call, &marked, sizeof marked);
}

enum trampoline_progress trampoline_leave(int tid, struct trampoline trampoline,
                                          const struct asc_call *call, int64_t *result) {
    struct user_regs_struct r;
    /* The tracer reads a clone's flags from the registers, so another call's must never change. */
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0 ||
        (r.orig_rax != ASC_NR_openat2 && r.orig_rax != NO_CALL))
        return TRAMPOLINE_PASSED;

    enum trampoline_progress progress = TRAMPOLINE_REPEATING;
    if (is_between(trampoline, trampoline_return, trampoline_repeat, r.rip)) {
        progress = TRAMPOLINE_RETURNING;
        *result = (int64_t)r.rax;
        r.rip = r.rcx = call->site;
        /* A thread that hasn't left the kernel yet needs its own number to restart the call. */
        if (r.orig_rax != NO_CALL)
            r.orig_rax = call->number;
    } else if (is_between(trampoline, trampoline_code, trampoline_code_end, r.rip)) {
        /* The cause may be in either register. If it lasts, the next attempt will show it. */
        *result = 0;
        tracee_make_call(tid, call);
        return progress;
    } else if (r.rip == call->site - ASC_SYSCALL_INSTRUCTION_SIZE && r.r8 == trampoline.record) {
        *result = (int64_t)r.r9;
    } else {
        return TRAMPOLINE_PASSED;
    }
    set_arguments(&r, call);
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
    return progress;
}
