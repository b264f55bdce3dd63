/* The kernel's calling conventions on x86-64. */
#pragma once

#include <linux/audit.h>

#include "asc_syscalls_x86_64.h"
#include "base.h"

#define ASC_NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64

/* x32 shares the architecture, and marks its numbers with this bit. */
#define ASC_FOREIGN_NUMBER_BIT 0x40000000u

/* Minus one is no call in any ABI, and programs use it to provoke ENOSYS. */
static inline bool asc_is_foreign(uint32_t number) {
    return number & ASC_FOREIGN_NUMBER_BIT && number != UINT32_MAX;
}

#define ASC_SYSCALL_INSTRUCTION "\x0f\x05"
#define ASC_SYSCALL_INSTRUCTION_SIZE 2

/*
 * The kernel may ignore the bits of a pointer above these, and maps nothing that high unless it is
 * asked to.
 */
#define ASC_UNTAGGED_BITS ((1ull << 47) - 1)
