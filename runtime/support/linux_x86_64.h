/* The kernel's interface, for code that runs before libc and must not disturb it. */
#pragma once

#include <asm/signal.h>
#include <asm/stat.h>
#include <linux/errno.h>

#include "core/abi_x86_64.h"
#include "core/check.h"

#define AF_UNIX 1
#define SOCK_SEQPACKET 5
#define MSG_NOSIGNAL 0x4000

/* Returns the kernel's own result, which is minus errno on failure. */
long system_call(long a, long b, long c, long d, long e, long f, long number);
/* Does the same from the SIGSYS handler's site, at which the filter allows the handler's calls. */
long sigsys_call(long a, long b, long c, long d, long e, long f, long number);
extern const char sigsys_site[];

#define CALL_THROUGH(gate, number, a, b, c, d, e, f, ...)                                          \
    gate((long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f), number)
#define CALL_PADDED(gate, name, ...) CALL_THROUGH(gate, ASC_NR_##name, __VA_ARGS__)
#define SYSCALL(...) CALL_PADDED(system_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SIGSYS_SYSCALL(...) CALL_PADDED(sigsys_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/*
 * Runs `body` in a new child, and returns its pid. With a NULL `stack`, the child uses the rest of
 * the caller's.
 */
long run_in_child(unsigned long flags, void *stack, void *argument, int (*body)(void *));

struct kernel_sigaction {
    void *handler;
    unsigned long flags;
    void *restorer;
    uint64_t mask;
};

void read_call_arguments(struct asc_call *call, const void *signal_context);
