/* Implements determinism.h for x86-64. */
#include "determinism.h"

#include <asm/prctl.h>
#include <cpuid.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "core/abi_x86_64.h"
#include "shared/capture/machine.h"

#define CPUID "\x0f\xa2"
#define STUB_SIZE 32
#define TRANSACTIONS (1 << 4 | 1 << 11) /* HLE and RTM */
#define READS_SETS_IN_USE (1 << 2)      /* XGETBV with ecx = 1 */

/* These describe an XSAVE image. */
#define XMM8_AT 288
#define XMM_SIZE 16
#define IN_USE_AT 512
#define LARGEST_IMAGE (16 << 10)
enum component { SSE = 1, OPMASK = 5, HIGH_ZMM = 7 };

static const struct {
    const char *name;
    uint32_t number;
} vdso_calls[] = {
    {.name = "__vdso_clock_gettime", .number = ASC_NR_clock_gettime},
    {.name = "__vdso_clock_getres", .number = ASC_NR_clock_getres},
    {.name = "__vdso_gettimeofday", .number = ASC_NR_gettimeofday},
    {.name = "__vdso_time", .number = ASC_NR_time},
    {.name = "__vdso_getcpu", .number = ASC_NR_getcpu},
    {.name = "__vdso_getrandom", .number = ASC_NR_getrandom},
};

/* The kernel maps the same vDSO into every process, so the tracer's own has the symbols. */
static uint64_t offset_in_vdso(const char *name) {
    const char *vdso = (const char *)getauxval(AT_SYSINFO_EHDR);
    const Elf64_Ehdr *header = (const void *)vdso;
    for (unsigned i = 0; vdso && i < header->e_shnum; i++) {
        const Elf64_Shdr *sections = (const void *)(vdso + header->e_shoff), *table = &sections[i];
        const Elf64_Sym *symbols = (const void *)(vdso + table->sh_offset);
        for (size_t j = 0; table->sh_type == SHT_DYNSYM && j < table->sh_size / sizeof *symbols;
             j++)
            if (strcmp(vdso + sections[table->sh_link].sh_offset + symbols[j].st_name, name) == 0)
                return symbols[j].st_value;
    }
    return 0;
}

static bool redirect(int tid, uint64_t function, uint64_t stub, uint32_t number) {
    /*
     * The vDSO's getrandom can also be asked for the size of its state, which the system call
     * can't. The stub refuses that with ENOSYS.
     */
    static const char no_state[] =
        "\x49\x83\xf8\xff\x75\x04\x6a\xda\x58\xc3"; /* if (r8 == -1) return -ENOSYS; */
    /* The stub is "mov eax, NUMBER; syscall; ret", and the function becomes a jump to it. */
    char code[STUB_SIZE] = "", call[] = "\xb8....\x0f\x05\xc3", jump[] = "\xe9....";
    memcpy(call + 1, &number, sizeof number);
    memcpy(jump + 1, &(int32_t){(int32_t)(stub - function - 5)}, sizeof(int32_t));
    memcpy(number == ASC_NR_getrandom ? stpcpy(code, no_state) : code, call, sizeof call);
    return machine_force_write(tid, stub, code, sizeof code) &&
           machine_force_write(tid, function, jump, 5);
}

/*
 * libc has already looked up the vDSO's functions, so they are patched in place. The stubs
 * overwrite only the vDSO's section headers or padding.
 */
static bool redirect_vdso(int tid, const struct asc_mapping *vdso, struct range *stubs) {
    *stubs =
        (struct range){.start = vdso->end - STUB_SIZE * ASC_COUNT(vdso_calls), .end = vdso->end};
    for (size_t i = 0; i < ASC_COUNT(vdso_calls); i++) {
        uint64_t offset = offset_in_vdso(vdso_calls[i].name);
        if (offset && !redirect(tid, vdso->start + offset, stubs->start + i * STUB_SIZE,
                                vdso_calls[i].number))
            return false;
    }
    return true;
}

static uint64_t base_of_loader(int tid) {
    Elf64_auxv_t entries[64] = {0};
    SCOPED_FD process = process_open(tid);
    SCOPED_FD vector = openat(process, "auxv", O_RDONLY | O_CLOEXEC);
    (void)!read(vector, entries, sizeof entries);
    for (size_t i = 0; i < ASC_COUNT(entries); i++)
        if (entries[i].a_type == AT_BASE)
            return entries[i].a_un.a_val;
    return 0;
}

static void use_last_register(uint8_t *image, enum component set, unsigned register_size) {
    unsigned size, offset, flags, reserved;
    __cpuid_count(0xd, set, size, offset, flags, reserved);
    image[offset + size - register_size] = 1;
    image[IN_USE_AT] |= (uint8_t)(1 << set);
}

/*
 * XSAVE, which lazy binding runs, tells whether a set of registers is in use. For a set that is
 * all zeros, AMD's answer depends on when the thread was last interrupted. A clone allows for
 * both answers, but can't follow a program that computes with them, so they are kept rare.
 */
void determinism_mark_vectors(int tid) {
    uint8_t image[LARGEST_IMAGE];
    struct iovec room = {.iov_base = image, .iov_len = sizeof image};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room) < 0)
        return;
    /* Marking one register is not enough, since glibc's strcmp clears xmm15. */
    for (unsigned i = 0; i < 8; i++)
        image[XMM8_AT + i * XMM_SIZE] = 1;
    image[IN_USE_AT] |= 1 << SSE;
    if (__builtin_cpu_supports("avx512f")) {
        use_last_register(image, OPMASK, 8);
        use_last_register(image, HIGH_ZMM, 64);
    }
    ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &room);
}

bool determinism_set_up(int tid, struct epoch_settings *settings) {
    struct injection injection;
    struct __ptrace_rseq_configuration rseq = {0};
    injection_begin(&injection, tid, settings->site);
    /* The kernel writes the core's number into an rseq area at any time. */
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tid, sizeof rseq, &rseq);
    if (rseq.rseq_abi_pointer)
        injection_call(&injection, ASC_NR_rseq, rseq.rseq_abi_pointer, rseq.rseq_abi_size,
                       RSEQ_FLAG_UNREGISTER, rseq.signature);
    settings->parameters.traps_cpuid =
        injection_call(&injection, ASC_NR_arch_prctl, ARCH_SET_CPUID, false) == 0;
    injection_end(&injection);
    determinism_mark_vectors(tid);

    settings->loader = find_loader(tid, base_of_loader(tid));
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, tid);
    FOR_EACH_IN_ARRAY (each, &mappings)
        if (strcmp(each->path, "[vdso]") == 0)
            return redirect_vdso(tid, each, &settings->vdso_stubs);
    return true;
}

bool determinism_has_stub(const struct asc_call *call) {
    for (size_t i = 0; i < ASC_COUNT(vdso_calls); i++)
        if (vdso_calls[i].number == call->number)
            return call->architecture == ASC_NATIVE_ARCHITECTURE;
    return false;
}

bool determinism_trap_rdtsc(struct injection *injection, bool traps) {
    return injection_call(injection, ASC_NR_prctl, PR_SET_TSC,
                          traps ? PR_TSC_SIGSEGV : PR_TSC_ENABLE) == 0;
}

/* Emulates cpuid, but hides the instructions whose results no replay could repeat. */
static bool answer_cpuid(int tid) {
    struct user_regs_struct r;
    char code[sizeof CPUID] = "";
    unsigned a, b, c, d;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0 ||
        !machine_read_up_to(tid, r.rip, code, strlen(CPUID)) || strcmp(code, CPUID) != 0)
        return false;
    __cpuid_count((unsigned)r.rax, (unsigned)r.rcx, a, b, c, d);
    if ((unsigned)r.rax == 1)
        c &= ~(unsigned)bit_RDRND;
    if ((unsigned)r.rax == 7 && (unsigned)r.rcx == 0) {
        b &= ~(unsigned)(bit_RDSEED | TRANSACTIONS);
        c &= ~(unsigned)bit_RDPID;
    }
    if ((unsigned)r.rax == 0xd && (unsigned)r.rcx == 1)
        a &= ~(unsigned)READS_SETS_IN_USE;
    r.rax = a;
    r.rbx = b;
    r.rcx = c;
    r.rdx = d;
    r.rip += strlen(CPUID);
    return ptrace(PTRACE_SETREGS, tid, NULL, &r) == 0;
}

bool determinism_emulate_trap(int tid, const siginfo_t *information) {
    unsigned length = machine_rdtsc_length(tid, information);
    if (length)
        machine_emulate_rdtsc(tid, length, __builtin_ia32_rdtsc());
    return length || (information->si_signo == SIGSEGV && information->si_code == SI_KERNEL &&
                      answer_cpuid(tid));
}
