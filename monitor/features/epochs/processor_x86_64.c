/* Implements processor.h for x86-64. */
#include "processor.h"

#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "core/abi_x86_64.h"
#include "tracer/tracee.h"

/* The kernel stores an XSAVE image's size here, in the bytes that are left to software. */
#define IMAGE_SIZE_AT 468
#define LARGEST_FRAME (64 << 10)

#define HYBRID_BIT (1 << 15)
#define REPLAYED_SETS 0xe4 /* The translator keeps AVX and AVX-512, besides x87 and SSE. */

/* The kernel saves a thread's state as FXSAVE does, so what that leaves out is lost. */
static bool forgets_x87_pointers(void) {
    _Alignas(16) struct user_fpregs_struct image = {0};
    __asm__ volatile("fld1; fstp %%st(0); fxsave64 %0" : "+m"(image));
    return !image.rip;
}

struct processor_traits processor_traits(void) {
    struct processor_traits traits = {.forgets_x87_pointers = forgets_x87_pointers()};
    unsigned enabled, size, offset, features = 0, unused;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    for (unsigned set = 0; set < REGISTER_SETS; set++)
        if ((enabled & REPLAYED_SETS) >> set & 1) {
            __cpuid_count(0xd, set, size, offset, unused, unused);
            traits.register_sets[set] = (struct span){.start = offset, .end = offset + size};
        }
    __cpuid(1, unused, traits.core_identity, unused, unused);
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    traits.is_hybrid = features & HYBRID_BIT;
    return traits;
}

static bool read_registers(int tid, struct registers *registers, bool is_before_call) {
    struct user_regs_struct r = {0};
    bool is_stopped = ptrace(PTRACE_GETREGS, tid, NULL, &r) == 0;
    if (is_before_call) {
        r.rax = r.orig_rax;
        r.rip -= ASC_SYSCALL_INSTRUCTION_SIZE;
    }
    *registers = (struct registers){
        .general = {r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10,
                    r.r11, r.r12, r.r13, r.r14, r.r15},
        .flags = r.eflags,
        .address = r.rip,
        .fs_base = r.fs_base,
        .gs_base = r.gs_base,
    };
    return is_stopped;
}

bool processor_read(int tid, struct registers *registers) {
    return read_registers(tid, registers, false);
}

bool processor_read_before_call(int tid, struct registers *registers) {
    return read_registers(tid, registers, true);
}

bool processor_read_signal(int tid, siginfo_t *information) {
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, information) == 0;
}

void processor_add_vectors(struct script *script, int tid) {
    char image[VECTORS_SIZE];
    struct iovec room = {.iov_base = image, .iov_len = sizeof image};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room) == 0)
        script_add(script,
                   (struct step){.kind = STEP_VECTORS, .byte_count = (uint32_t)room.iov_len},
                   image);
}

/* The frame is a return address, a ucontext and a siginfo, and above those the vector registers. */
void processor_add_frame(struct script *script, int tid) {
    struct registers registers;
    processor_read(tid, &registers);
    uint64_t frame = registers.general[RSP], image = 0;
    uint32_t image_size = 0;
    tracee_read_memory(tid, frame + sizeof frame + offsetof(ucontext_t, uc_mcontext.fpregs), &image,
                       sizeof image);
    tracee_read_memory(tid, image + IMAGE_SIZE_AT, &image_size, sizeof image_size);
    uint64_t size = image + image_size - frame;
    if (size > LARGEST_FRAME)
        return;
    struct step step = {
        .kind = STEP_RECEIVE, .byte_count = (uint32_t)size, .address = frame, .size = size};
    script_add_memory(script, step, tid);
    script_add(script, (struct step){.kind = STEP_ENTER_HANDLER, .address = frame}, NULL);
    processor_add_vectors(script, tid);
}

void processor_divert(int tid, uint64_t address) {
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) < 0)
        return;
    r.rdi = r.rip;
    r.rip = address;
    ptrace(PTRACE_SETREGS, tid, NULL, &r);
}
