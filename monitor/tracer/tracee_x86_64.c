/* Reads and sets a stopped thread's registers and memory on x86-64. */
#include "tracee.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "core/abi_x86_64.h"
#include "registers_x86_64.h"

#define USER_CODE_SEGMENT 0x33
#define STRING_PIECE 1024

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
    ptrace(PTRACE_POKEUSER, tid, REGISTER(rax), result);
}

bool tracee_read_state(int tid, struct call_state *state) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0 || r.cs != USER_CODE_SEGMENT)
        return false;
    *state = (struct call_state){
        .call = {.site = r.rip,
                 .arguments = {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                 .number = (uint32_t)r.orig_rax,
                 .architecture = ASC_NATIVE_ARCHITECTURE},
        .result = (int64_t)r.rax,
    };
    return true;
}

void tracee_replace_call(int tid, const struct asc_call *call) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return;
    set_arguments(&r, call);
    r.orig_rax = call->number;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

static void set_registers(int tid, const struct asc_call *call, uint64_t rip, uint64_t rax) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return;
    set_arguments(&r, call);
    r.rip = rip;
    r.rax = rax;
    r.orig_rax = UINT64_MAX; /* The kernel then restarts nothing by itself. */
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

void tracee_make_call(int tid, const struct asc_call *call) {
    set_registers(tid, call, call->site - ASC_SYSCALL_INSTRUCTION_SIZE, call->number);
}

void tracee_send_to_hook(int tid, const struct asc_call *call, uint64_t hook) {
    set_registers(tid, call, hook, call->number);
    /* The instruction overwrites this register anyway. */
    ptrace(PTRACE_POKEUSER, tid, REGISTER(rcx), call->site - ASC_SYSCALL_INSTRUCTION_SIZE);
}

void tracee_finish_call(int tid, const struct asc_call *call, int64_t result) {
    set_registers(tid, call, call->site, (uint64_t)result);
}

bool tracee_read_cursor(int tid, struct asc_cursor *cursor) {
    struct user_regs_struct r = {0};
    bool stopped = ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0;
    *cursor = (struct asc_cursor){.address = r.rip, .stack_pointer = r.rsp, .frame_pointer = r.rbp};
    return stopped;
}

int tracee_read_string(int tid, uint64_t address, char *buffer, size_t size) {
    /* The pieces never cross a page boundary, since the next page may not exist. */
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = STRING_PIECE - (address + done) % STRING_PIECE;
        piece = piece < size - done ? piece : size - done;
        if (!tracee_read_memory(tid, address + done, buffer + done, piece))
            return errno == EPERM ? EPERM : EFAULT;
        if (memchr(buffer + done, '\0', piece))
            return 0;
    }
    return ENAMETOOLONG;
}

bool tracee_read_memory(int tid, uint64_t address, void *buffer, size_t size) {
    struct iovec here = {.iov_base = buffer, .iov_len = size};
    struct iovec there = {.iov_base = (void *)address, .iov_len = size};
    return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

bool tracee_write_memory(int tid, uint64_t address, const void *buffer, size_t size) {
    struct iovec here = {.iov_base = (void *)buffer, .iov_len = size};
    struct iovec there = {.iov_base = (void *)address, .iov_len = size};
    return process_vm_writev(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}
