/* Implements machine.h for x86-64. */
#include "machine.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "tracer/tracee.h"

#define RED_ZONE 128
#define RDTSC "\x0f\x31"
#define RDTSCP "\x0f\x01\xf9"

/*
 * On the initial stack, the vector follows argc, argv and envp. Each of the two lists ends with a
 * null pointer.
 */
uint64_t machine_auxiliary_vector(int tid) {
    struct asc_cursor cursor;
    tracee_read_cursor(tid, &cursor);
    uint64_t at = cursor.stack_pointer + sizeof at, words[256];
    for (unsigned nulls = 0; nulls < 2;) {
        size_t count = machine_read_up_to(tid, at, words, sizeof words) / sizeof at;
        if (!count)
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

bool machine_force_write(int tid, uint64_t address, const void *bytes, size_t size) {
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

unsigned machine_rdtsc_length(int tid, const siginfo_t *information) {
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

void machine_emulate_rdtsc(int tid, unsigned length, uint64_t value) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return;
    r.rip += length;
    r.rax = (uint32_t)value;
    r.rdx = value >> 32;
    /* rdtscp also returns the processor's number, which is always given as zero. */
    r.rcx = length == strlen(RDTSCP) ? 0 : r.rcx;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}

uint64_t machine_push_string(struct stack_string *stack_string, int tid, const char *text) {
    struct asc_cursor cursor;
    tracee_read_cursor(tid, &cursor);
    size_t size = strlen(text) + 1;
    free(stack_string->saved);
    *stack_string = (struct stack_string){
        .address = cursor.stack_pointer - RED_ZONE - size, .size = size, .saved = allocate(size)};
    machine_read_up_to(tid, stack_string->address, stack_string->saved, size);
    machine_force_write(tid, stack_string->address, text, size);
    return stack_string->address;
}

void machine_pop_string(struct stack_string *stack_string, int tid) {
    machine_force_write(tid, stack_string->address, stack_string->saved, stack_string->size);
    free(stack_string->saved);
    *stack_string = (struct stack_string){0};
}
