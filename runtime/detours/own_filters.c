/*
 * A program that installs a seccomp filter of its own doesn't know the runtime's calls, and might
 * kill itself for one in its next thread or dlopen. So its filter gets a prefix that allows them.
 */
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "admission/children.h"
#include "dispatch.h"

#define PREFIX_LENGTH 10

static const struct sock_fprog *program_of(const struct asc_call *call) {
    return (const void *)call->arguments[2];
}

/* Programs probe for seccomp with a pointer that the kernel will reject. */
static bool is_pointer(const void *pointer) {
    return (uintptr_t)pointer - ASC_PAGE_SIZE < ASC_UNTAGGED_BITS - ASC_PAGE_SIZE;
}

bool adds_filter(const struct asc_call *call) {
    uint32_t operation = (uint32_t)call->arguments[0];
    bool is_request = call->number == ASC_NR_seccomp
                          ? operation == SECCOMP_SET_MODE_FILTER
                          : call->number == ASC_NR_prctl && operation == PR_SET_SECCOMP &&
                                call->arguments[1] == SECCOMP_MODE_FILTER;
    const struct sock_fprog *program = program_of(call);
    return is_request && is_pointer(program) && is_pointer(program->filter) && program->len > 0 &&
           program->len <= BPF_MAXINSNS - PREFIX_LENGTH;
}

/* asc's own filter still runs, and allows prctl there only to turn Syscall User Dispatch on. */
static void write_prefix(struct sock_filter code[PREFIX_LENGTH]) {
    /* The checks of loads and execs make most of the handler's calls, so they get them all. */
    const bool has_checks =
        detours.table->header->flags & ASC_FLAG_LOAD_CHECKS || asc_child_names(detours.table);
    const uint8_t others = has_checks ? 0 : 1;
    const uint32_t site = offsetof(struct seccomp_data, instruction_pointer);
    const struct sock_filter prefix[PREFIX_LENGTH] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, site),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)handler_site(), 0, 7),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, site + ASC_HIGH_WORD),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(handler_site() >> 32), 0, 5),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ASC_NR_prctl, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ASC_NR_munmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ASC_NR_fstat, 0, others),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        /* A filter may rely on starting with zero in the accumulator. */
        BPF_STMT(BPF_LD | BPF_IMM, 0),
    };
    __builtin_memcpy(code, prefix, sizeof prefix);
}

long add_filter(const struct asc_call *call, uintptr_t gate) {
    const struct sock_fprog given = *program_of(call);
    struct sock_filter code[PREFIX_LENGTH + given.len];
    write_prefix(code);
    __builtin_memcpy(code + PREFIX_LENGTH, given.filter, given.len * sizeof *code);
    const struct sock_fprog program = {.len = (unsigned short)ASC_COUNT(code), .filter = code};
    struct asc_call changed = *call;
    changed.arguments[2] = (uintptr_t)&program;
    return make_call(&changed, gate);
}
