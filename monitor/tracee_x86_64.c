#include "tracee.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "abi_x86_64.h"

#define REGISTER(name) offsetof(struct user, regs.name)
#define USER_CODE_SEGMENT 0x33

bool tracee_read_request(int tid, struct asc_call *call, uint32_t *filter_data) {
    struct __ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof info, &info) < 0 ||
        info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return false;
    *call = (struct asc_call){.site = info.instruction_pointer,
                              .number = (uint32_t)info.seccomp.nr,
                              .architecture = info.arch};
    memcpy(call->arguments, info.seccomp.args, sizeof call->arguments);
    *filter_data = info.seccomp.ret_data;
    return true;
}

void tracee_answer(int tid, int64_t result) {
    ptrace(PTRACE_POKEUSER, tid, REGISTER(orig_rax), -1L);
    tracee_set_result(tid, result);
}

bool tracee_read_state(int tid, struct call_state *state) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0 || r.cs != USER_CODE_SEGMENT)
        return false;
    *state = (struct call_state){
        {r.rip,
         {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
         (uint32_t)r.orig_rax,
         ASC_NATIVE_ARCHITECTURE},
        (int64_t)r.rax,
    };
    return true;
}

void tracee_set_result(int tid, int64_t result) {
    ptrace(PTRACE_POKEUSER, tid, REGISTER(rax), result);
}
