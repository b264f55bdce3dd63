/* The program's registers while the translator runs, and the ways between the two. */
#pragma once

#include "shared/translation/protocol.h"

/* machine.S knows this layout. */
extern struct machine {
    _Alignas(64) uint8_t vectors[VECTORS_SIZE];
    struct registers registers;
    uint32_t exit;            /* by which translated code has left */
    uint32_t store_size;      /* for `after_store` */
    uint64_t store, storer;   /* its address, and its instruction's */
    uint64_t target;          /* of an indirect branch */
    uint64_t spills[RDX + 1]; /* the registers that translated code has borrowed */
    uint64_t spilled_flags;
    uint64_t state_image; /* where an instruction stores the processor's state */
} machine;

/* The tracer sends the clone to these. The second gets the faulting instruction's address. */
void start(void);
void after_fault(void);

/* Returns when that code jumps to `leave_code`. */
void enter_code(const uint8_t *code);
void leave_code(void);
/* Jumped to with the way back in rax, and rax itself spilled. */
void after_store(void);

bool peek(uint64_t address);
/* From an image as ptrace gives it. */
void set_vectors(const void *image, size_t size);
/* The image without what says where its last x87 instruction was, or which parts are in use. */
void copy_vector_values(uint8_t values[VECTORS_SIZE]);

/* Each row is in one vector register and one general register. A memory operand is at rdi. */
#define BENCH_ROWS 4
struct bench {
    _Alignas(64) uint8_t memory[64];
    uint8_t vectors[BENCH_ROWS][64];
    uint64_t general[BENCH_ROWS]; /* rax, rcx, rdx, r8 */
};

void try_with_xmm(struct bench *bench, const uint8_t *code);
void try_with_ymm(struct bench *bench, const uint8_t *code);
void try_with_zmm(struct bench *bench, const uint8_t *code);
