/* Reads a system call's arguments from a signal context, for the x86-64 and the i386 convention. */
#include "linux_x86_64.h"

#include <asm/sigcontext.h>
#include <asm/ucontext.h>

void read_call_arguments(struct asc_call *call, const void *signal_context) {
    const struct sigcontext *saved = &((const struct ucontext *)signal_context)->uc_mcontext;
    bool native = call->architecture == ASC_NATIVE_ARCHITECTURE;
    call->arguments[0] = native ? saved->rdi : saved->rbx;
    call->arguments[1] = native ? saved->rsi : saved->rcx;
    call->arguments[2] = saved->rdx;
    call->arguments[3] = native ? saved->r10 : saved->rsi;
    call->arguments[4] = native ? saved->r8 : saved->rdi;
    call->arguments[5] = native ? saved->r9 : saved->rbp;
}
