#include "machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "tracer/tracee.h"

#define RED_ZONE 128
#define RDTSC "\x0f\x31"
#define RDTSCP "\x0f\x01\xf9"

/* It follows the arguments' count, the arguments and the environment, each list ended by a null. */
uint64_t machine_auxiliary_vector(int tid) {
    struct asc_cursor cursor;
    tracee_read_cursor(tid, &cursor);
    uint64_t at = cursor.stack_pointer + sizeof at, words[256];
    for (unsigned nulls = 0, count; nulls < 2;) {
        if (!(count = (unsigned)(machine_read_up_to(tid, at, words, sizeof words) / sizeof at)))
            return 0;
        for (unsigned i = 0; i < count && nulls < 2; i++, at += sizeof at)
            nulls += !words[i];
    }
    return at;
}

static int open_memory(int tid, int flags) {
    return open(proc_path(tid, "mem").path, flags | O_CLOEXEC);
}

size_t machine_read_up_to(int tid, uint64_t address, void *bytes, size_t size) {
    SCOPED_FD memory = open_memory(tid, O_RDONLY);
    ssize_t got = pread(memory, bytes, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

bool machine_fill(int tid, uint64_t address, const void *bytes, size_t size) {
    if (!size || tracee_write_memory(tid, address, bytes, size))
        return true;
    SCOPED_FD memory = open_memory(tid, O_WRONLY);
    return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool machine_has_faulted(const siginfo_t *information) {
    int signal = information->si_signo;
    return information->si_code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE ||
                                        signal == SIGILL || signal == SIGTRAP);
}

unsigned machine_reads_clock(int tid, const siginfo_t *information) {
    struct asc_cursor cursor;
    char code[sizeof RDTSCP] = "";
    if (information->si_signo != SIGSEGV || information->si_code != SI_KERNEL ||
        !tracee_read_cursor(tid, &cursor) ||
        !machine_read_up_to(tid, cursor.address, code, strlen(RDTSCP)))
        return 0;
    return starts_with(code, RDTSC)    ? strlen(RDTSC)
           : starts_with(code, RDTSCP) ? strlen(RDTSCP)
                                       : 0;
}

void machine_give_clock(int tid, unsigned length, uint64_t value) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return;
    r.rip += length, r.rax = (uint32_t)value, r.rdx = value >> 32;
    /* The longer one also tells the processor. */
    r.rcx = length == strlen(RDTSCP) ? 0 : r.rcx;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

uint64_t machine_lend(struct loan *loan, int tid, const char *text) {
    struct asc_cursor cursor;
    tracee_read_cursor(tid, &cursor);
    size_t size = strlen(text) + 1;
    free(loan->earlier);
    *loan = (struct loan){cursor.stack_pointer - RED_ZONE - size, size, allocate(size)};
    machine_read_up_to(tid, loan->address, loan->earlier, size);
    machine_fill(tid, loan->address, text, size);
    return loan->address;
}

void machine_repay(struct loan *loan, int tid) {
    machine_fill(tid, loan->address, loan->earlier, loan->size);
    free(loan->earlier);
    *loan = (struct loan){0};
}
