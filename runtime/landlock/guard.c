/*
 * Compiles the guard filter, which refuses the calls that would get round Landlock. It never looks
 * at a call's site, so it binds all descendants, and the kernel can cache its answer for each call
 * whose arguments it ignores. Where a program may fall back, the error is that of a kernel without
 * the feature. Like every filter, it is emitted backwards.
 */
#include "domain.h"

#include <asm/sockios.h>
#include <linux/fcntl.h>
#include <linux/stat.h>

#include "admission/filter.h"
#include "core/operation.h"

/* Only libc's headers define these. */
enum { AF_INET = 2, AF_INET6 = 10, AF_NETLINK = 16 };
enum { SOCK_STREAM = 1, SOCK_DGRAM = 2, SOCKET_TYPE_MASK = 0xf };
enum { IPPROTO_TCP = 6, IPPROTO_UDP = 17, TCP_ULP = 31, MSG_FASTOPEN = 0x20000000 };

struct guard {
    struct asc_assembler *assembler;
    asc_label allow;
    asc_label calls; /* This chain compares the call's number, which is in the accumulator. */
};

static asc_label fail_with(struct guard *guard, uint32_t error) {
    return asc_emit_return(guard->assembler, SECCOMP_RET_ERRNO | error);
}

static asc_label equals(struct guard *guard, uint32_t value, asc_label yes, asc_label no) {
    return asc_emit_branch(guard->assembler, BPF_JEQ, value, yes, no);
}

/* The kernel ignores the high word of each argument that is tested here. */
static asc_label argument(struct guard *guard, unsigned index, asc_label next) {
    return asc_emit_load(guard->assembler, ASC_ARGUMENT(index), next);
}

static asc_label masked_argument(struct guard *guard, unsigned index, uint32_t mask,
                                 asc_label next) {
    return argument(guard, index,
                    asc_emit_statement(guard->assembler, BPF_ALU | BPF_AND | BPF_K, mask, next));
}

static void on_call(struct guard *guard, uint32_t number, asc_label judge) {
    guard->calls = equals(guard, number, judge, guard->calls);
}

/* Sends a call to `refuse` if the masked argument has this value. */
static void on_bits(struct guard *guard, uint32_t number, unsigned index, uint32_t mask,
                    uint32_t value, asc_label refuse) {
    on_call(guard, number,
            masked_argument(guard, index, mask, equals(guard, value, refuse, guard->allow)));
}

static void close_families(struct guard *guard, uint32_t families) {
    asc_label refuse = fail_with(guard, EACCES);
    for (uint32_t number = 0; number < ASC_NUMBER_COUNT; number++)
        if (asc_operation_of(number)->family & families)
            on_call(guard, number, refuse);
}

/* O_TRUNC empties a file even if the access mode is one that asks Landlock for no write. */
static void guard_truncation(struct guard *guard) {
    asc_label refuse = fail_with(guard, EACCES);
    asc_label test = equals(guard, O_TRUNC | O_RDONLY, refuse,
                            equals(guard, O_TRUNC | O_ACCMODE, refuse, guard->allow));
    on_call(guard, ASC_NR_open, masked_argument(guard, 1, O_TRUNC | O_ACCMODE, test));
    test = masked_argument(guard, 2, O_TRUNC | O_ACCMODE, test);
    on_call(guard, ASC_NR_openat, test);
    on_call(guard, ASC_NR_open_by_handle_at, test);
    /* Its flags lie in memory. */
    on_call(guard, ASC_NR_openat2, fail_with(guard, ENOSYS));
}

/* Landlock has one right for making a socket file, whether by mknod or by bind. */
static void guard_socket_files(struct guard *guard) {
    asc_label refuse = fail_with(guard, EACCES);
    on_bits(guard, ASC_NR_mknod, 1, S_IFMT, S_IFSOCK, refuse);
    on_bits(guard, ASC_NR_mknodat, 2, S_IFMT, S_IFSOCK, refuse);
}

static asc_label only_protocol(struct guard *guard, uint32_t protocol, asc_label refuse) {
    return argument(guard, 2,
                    equals(guard, 0, guard->allow, equals(guard, protocol, guard->allow, refuse)));
}

/*
 * Landlock ignores MPTCP, SCTP, raw sockets and other address families. It takes a family before
 * ABI 9 or 10 only for a program that makes no unix or UDP socket.
 */
static void guard_socket_kinds(struct guard *guard, const struct domain *domain) {
    asc_label no_family = fail_with(guard, EAFNOSUPPORT);
    asc_label no_protocol = fail_with(guard, EPROTONOSUPPORT), inet = no_protocol;
    if (domain->abi >= ASC_LANDLOCK_UDP)
        inet = equals(guard, SOCK_DGRAM, only_protocol(guard, IPPROTO_UDP, no_protocol), inet);
    inet = equals(guard, SOCK_STREAM, only_protocol(guard, IPPROTO_TCP, no_protocol), inet);
    inet = masked_argument(guard, 1, SOCKET_TYPE_MASK, inet);

    asc_label next = equals(guard, AF_NETLINK, guard->allow, no_family);
    next = equals(guard, AF_INET, inet, equals(guard, AF_INET6, inet, next));
    if (domain->abi >= ASC_LANDLOCK_UNIX_PATHS || !(domain->taken & ASC_FAMILY_CONNECT))
        next = equals(guard, AF_UNIX, guard->allow, next);
    next = argument(guard, 0, next);
    on_call(guard, ASC_NR_socket, next);
    on_call(guard, ASC_NR_socketpair, next);

    /* An upper layer protocol can turn a TCP socket into one for SMC. Its name lies in memory. */
    next = argument(guard, 2, equals(guard, TCP_ULP, fail_with(guard, ENOENT), guard->allow));
    on_call(guard, ASC_NR_setsockopt,
            argument(guard, 1, equals(guard, IPPROTO_TCP, next, guard->allow)));
}

/* TCP Fast Open connects without passing Landlock's hook. */
static void guard_fast_open(struct guard *guard) {
    asc_label refuse = fail_with(guard, EOPNOTSUPP);
    on_bits(guard, ASC_NR_sendmmsg, 3, MSG_FASTOPEN, MSG_FASTOPEN, refuse);
    on_bits(guard, ASC_NR_sendmsg, 2, MSG_FASTOPEN, MSG_FASTOPEN, refuse);
    on_bits(guard, ASC_NR_sendto, 3, MSG_FASTOPEN, MSG_FASTOPEN, refuse);
}

/* The tracer checks each pid in a register. A call that names its target in another way fails. */
static void trace_signals(struct guard *guard) {
    static const uint32_t senders[] = {ASC_NR_kill, ASC_NR_tkill, ASC_NR_tgkill,
                                       ASC_NR_rt_sigqueueinfo, ASC_NR_rt_tgsigqueueinfo};
    asc_label trace = asc_emit_return(guard->assembler, SECCOMP_RET_TRACE | ASC_FILTER_MARK);
    asc_label refuse = fail_with(guard, EPERM);
    for (size_t i = 0; i < ASC_COUNT(senders); i++)
        on_call(guard, senders[i], trace);
    on_call(guard, ASC_NR_pidfd_send_signal, fail_with(guard, ENOSYS));
    asc_label next =
        equals(guard, F_SETOWN, trace, equals(guard, F_SETOWN_EX, refuse, guard->allow));
    on_call(guard, ASC_NR_fcntl, argument(guard, 1, next));
    next = equals(guard, FIOSETOWN, refuse, equals(guard, SIOCSPGRP, refuse, guard->allow));
    on_call(guard, ASC_NR_ioctl, argument(guard, 1, next));
    /* The first changes what a pid means, and the others make another process act. */
    on_call(guard, ASC_NR_setns, refuse);
    on_call(guard, ASC_NR_ptrace, refuse);
    on_call(guard, ASC_NR_process_vm_writev, refuse);
}

/* A ring's operations never meet a filter. */
static void guard_rings(struct guard *guard) {
    asc_label refuse = fail_with(guard, ENOSYS);
    on_call(guard, ASC_NR_io_uring_setup, refuse);
    on_call(guard, ASC_NR_io_uring_enter, refuse);
    on_call(guard, ASC_NR_io_uring_register, refuse);
}

/* Another ABI has other numbers for the same calls. A tracer cancels a call by setting all bits. */
static asc_label only_native(struct guard *guard) {
    struct asc_assembler *assembler = guard->assembler;
    asc_label foreign =
        asc_emit_return(assembler, SECCOMP_RET_TRAP | ASC_FILTER_MARK | ASC_VIOLATES_ABI);
    asc_label next = equals(guard, UINT32_MAX, guard->allow, foreign);
    next = asc_emit_branch(assembler, BPF_JSET, ASC_FOREIGN_NUMBER_BIT, next, guard->calls);
    next = asc_emit_load(assembler, ASC_FIELD(nr), next);
    return asc_emit_load(assembler, ASC_FIELD(arch),
                         equals(guard, ASC_NATIVE_ARCHITECTURE, next, foreign));
}

struct sock_fprog compile_guard(struct asc_assembler *assembler, const struct domain *domain) {
    const struct asc_header *header = domain->table->header;
    struct guard guard = {.assembler = assembler};
    guard.calls = guard.allow = asc_emit_return(assembler, SECCOMP_RET_ALLOW);
    if (domain->taken & ASC_ALL_FAMILIES)
        guard_rings(&guard);
    /* A tracer refuses these itself. An error from here would keep it from explaining them. */
    if (!domain->is_traced)
        close_families(&guard, header->closed & ~domain->taken);
    if (domain->taken & ASC_FAMILY_OPEN && !(domain->taken & ASC_FAMILY_TRUNCATE))
        guard_truncation(&guard);
    if (domain->taken & ASC_FAMILY_OPEN && domain->left & ASC_FAMILY_BIND)
        guard_socket_files(&guard);
    if (domain->taken & SOCKET_FAMILIES)
        guard_socket_kinds(&guard, domain);
    if (domain->taken & ASC_FAMILY_CONNECT)
        guard_fast_open(&guard);
    if (domain->left & ASC_SIGNALS)
        trace_signals(&guard);
    asc_label start = only_native(&guard);
    return (struct sock_fprog){.len = (unsigned short)start,
                               .filter = asc_instruction(assembler, start)};
}
