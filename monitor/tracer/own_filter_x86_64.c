/* Builds and installs the tracer's allow list, and handles the SIGSYS of a call outside it. */
#include "own_filter.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <time.h>
#include <ucontext.h>

#include "admission/filter.h"
#include "bindings.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "dispatch.h"
#include "explain.h"
#include "spawner.h"
#include "verify/log.h"

/* This is the si_code of a filter's trap, which older versions of glibc don't name. */
#define TRAPPED_BY_FILTER 1

/* clang-format off */
static const uint32_t core_calls[] = {
    /* These follow and control the tasks. */
    ASC_NR_ptrace, ASC_NR_wait4, ASC_NR_waitid, ASC_NR_rt_sigtimedwait, ASC_NR_sched_yield,
    ASC_NR_kill, ASC_NR_process_vm_readv, ASC_NR_process_vm_writev, ASC_NR_seccomp,
    ASC_NR_pidfd_open, ASC_NR_pidfd_getfd, ASC_NR_getsockopt,
    /* These read /proc, libraries and seals. glibc 2.41 uses fstat where 2.36 has newfstatat. */
    ASC_NR_openat, ASC_NR_close, ASC_NR_read, ASC_NR_pread64, ASC_NR_lseek, ASC_NR_fstat,
    ASC_NR_newfstatat, ASC_NR_readlinkat, ASC_NR_getdents64, ASC_NR_fcntl, ASC_NR_geteuid,
    /* Admitting a child takes the kernel's Landlock ABI. */
    ASC_NR_landlock_create_ruleset,
    /* These answer the runtime, explain refusals, and keep the log and the digest cache. */
    ASC_NR_sendmsg, ASC_NR_poll, ASC_NR_write, ASC_NR_pwrite64, ASC_NR_access, ASC_NR_mkdir,
    ASC_NR_rename, ASC_NR_getpid,
    /* libc needs these for memory, for one-time set-up, and for clocks that the vDSO lacks. */
    ASC_NR_brk, ASC_NR_mmap, ASC_NR_mremap, ASC_NR_munmap, ASC_NR_madvise, ASC_NR_futex,
    ASC_NR_clock_gettime, ASC_NR_time, ASC_NR_rt_sigreturn, ASC_NR_restart_syscall,
    ASC_NR_exit_group, END_OF_CALLS,
};
/* clang-format on */

static const uint32_t spawner_calls[] = {ASC_NR_sendmsg, ASC_NR_recvmsg, END_OF_CALLS};

/* These narrow a call that is on the list. Each tests an argument's low word by default. */
static const struct limit {
    uint32_t number, argument, word, value;
    enum { MUST_BE, MUST_NOT_BE, MUST_LACK } test;
} limits[] = {
    /* All further tasks are attached by the kernel, at their birth. */
    {.number = ASC_NR_ptrace, .argument = 0, .test = MUST_NOT_BE, .value = PTRACE_TRACEME},
    {.number = ASC_NR_ptrace, .argument = 0, .test = MUST_NOT_BE, .value = PTRACE_ATTACH},
    {.number = ASC_NR_ptrace, .argument = 0, .test = MUST_NOT_BE, .value = PTRACE_SEIZE},
    {.number = ASC_NR_mmap, .argument = 2, .test = MUST_LACK, .value = PROT_EXEC},
    {.number = ASC_NR_futex, .argument = 1, .test = MUST_BE, .value = FUTEX_WAKE_PRIVATE},
    /* The site check repeats a program's probes, which have no filter to install. */
    {.number = ASC_NR_seccomp, .argument = 2, .test = MUST_BE, .value = 0},
    {.number = ASC_NR_seccomp, .argument = 2, .word = ASC_HIGH_WORD, .test = MUST_BE, .value = 0},
};

static asc_label check_limits(struct asc_assembler *assembler, uint32_t number, asc_label allow,
                              asc_label refuse) {
    for (const struct limit *limit = limits; limit < limits + ASC_COUNT(limits); limit++) {
        if (limit->number != number)
            continue;
        asc_label test = asc_emit_branch(assembler, limit->test == MUST_LACK ? BPF_JSET : BPF_JEQ,
                                         limit->value, limit->test == MUST_BE ? allow : refuse,
                                         limit->test == MUST_BE ? refuse : allow);
        allow = asc_emit_load(assembler, ASC_ARGUMENT(limit->argument) + limit->word, test);
    }
    return allow;
}

static struct sock_fprog compile(const uint8_t allowed[ASC_NUMBER_COUNT / 8]) {
    static struct asc_assembler assembler;
    asc_label allow = asc_emit_return(&assembler, SECCOMP_RET_ALLOW);
    asc_label refuse = asc_emit_return(&assembler, SECCOMP_RET_TRAP), next = refuse;
    for (uint32_t number = ASC_NUMBER_COUNT; number-- > 0;)
        if (asc_has_number(allowed, number))
            next = asc_emit_branch(&assembler, BPF_JEQ, number,
                                   check_limits(&assembler, number, allow, refuse), next);
    next = asc_emit_load(&assembler, ASC_FIELD(nr), next);
    next = asc_emit_branch(&assembler, BPF_JEQ, ASC_NATIVE_ARCHITECTURE, next, refuse);
    next = asc_emit_load(&assembler, ASC_FIELD(arch), next);
    return (struct sock_fprog){.len = (unsigned short)next,
                               .filter = asc_instruction(&assembler, next)};
}

static struct asc_event refused;
static volatile sig_atomic_t is_report_due;

/* The event is logged at once, since the tracer may not survive the failure. */
static void log_refusal(const siginfo_t *information, const greg_t *registers) {
    static const int argument_registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    refused = (struct asc_event){
        .call = {.site = (uint64_t)information->si_call_addr,
                 .number = (uint32_t)information->si_syscall,
                 .architecture = information->si_arch},
        .violation = ASC_VIOLATES_TRACER,
        .action = ASC_FAILED,
        .program = bindings_ancestor()->program,
        .time = (uint64_t)time(NULL),
        .pid = (uint32_t)getpid(),
    };
    for (size_t i = 0; i < ASC_COUNT(argument_registers); i++)
        refused.call.arguments[i] = (uint64_t)registers[argument_registers[i]];
    static char buffer[ASC_DEEP_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, &refused);
    log_append(&bindings_ancestor()->sealed.store, &json, false);
    is_report_due = true;
}

/* This may interrupt malloc, so it allocates nothing. */
static void on_sigsys(int signal, siginfo_t *information, void *context) {
    (void)signal;
    static uint8_t logged[ASC_NUMBER_COUNT / 8];
    if (information->si_code != TRAPPED_BY_FILTER)
        return;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int error = errno;
    uint32_t number = (uint32_t)information->si_syscall;
    if (!asc_has_number(logged, number))
        log_refusal(information, registers);
    asc_add_number(logged, number);
    registers[REG_RAX] = -ENOSYS;
    errno = error;
}

void own_filter_report(int tid) {
    if (!is_report_due)
        return;
    is_report_due = false;
    char buffer[2 * ASC_MESSAGE_SIZE];
    struct asc_text line = ASC_TEXT(buffer);
    asc_put_event_line(&line, &refused);
    SCOPED_FD process = process_open(tid);
    explain_in_line(bindings_ancestor(), process, &line);
}

static bool catch_sigsys(void) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGSYS);
    const struct sigaction action = {.sa_sigaction = on_sigsys,
                                     .sa_flags = SA_SIGINFO | SA_RESTART};
    return sigaction(SIGSYS, &action, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &only, NULL) == 0;
}

static bool may_make(const struct asc_table *table, uint32_t number) {
    if (table->header->flags & ASC_FLAG_AUDIT)
        return true;
    bool has_site = table->header->flags & ASC_FLAG_PLUGINS;
    for (uint32_t i = 0; i < table->header->descriptor_count; i++)
        has_site |= table->descriptors[i].number == number ||
                    table->descriptors[i].number == ASC_ANY_NUMBER;
    return has_site && !asc_is_denied(table->header, number);
}

bool own_filter_install(const struct image *first, struct failure *failure) {
    const struct asc_table *table = &first->sealed.table;
    bool may_execute = may_make(table, ASC_NR_execve) || may_make(table, ASC_NR_execveat);
    uint8_t allowed[ASC_NUMBER_COUNT / 8] = {0};
    add_calls(allowed, core_calls);
    features_add_calls(allowed, may_execute ? NULL : table->header);
    if (may_execute) {
        add_calls(allowed, spawner_calls);
        spawner_start();
    }
    /*
     * Stock systemd units allow prctl, and may kill for seccomp. The program doesn't descend from
     * the tracer, so no_new_privs leaves its setuid children as they are.
     */
    struct sock_fprog filter = compile(allowed);
    return (catch_sigsys() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) ||
           fail(failure, "the tracer can't install its own seccomp filter: %m; run `asc doctor`; a "
                         "service or container must allow prctl(PR_SET_SECCOMP)");
}
