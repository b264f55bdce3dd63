/*
 * Holds the program's registers while the translator runs, and declares the switches between the
 * two.
 */
#pragma once

#include "shared/translation/protocol.h"

/* machine.S has the offsets of these fields, and vectors.c checks them. */
extern struct machine {
    _Alignas(64) uint8_t vectors[VECTORS_SIZE];
    struct registers registers;
    uint32_t exit;              /* the index of the exit that translated code took */
    uint32_t store_size;        /* for after_store: the size of the store */
    uint64_t store;             /* its address */
    uint64_t store_instruction; /* the address of its instruction */
    uint64_t target;            /* the target of an indirect branch */
    uint64_t spills[RDX + 1];   /* the registers that translated code has borrowed */
    uint64_t spilled_flags;
    uint64_t state_image; /* where an instruction stores the processor's state */
} machine;

/*
 * The tracer starts a clone at `start`. After a fault, it resumes the clone at `after_fault`, with
 * the faulting instruction's address in rdi.
 */
void start(void);
void after_fault(void);

/* Runs translated code with the program's registers, until that code jumps to leave_code. */
void enter_code(const uint8_t *code);
void leave_code(void);
/*
 * Scans a store for secrets. Translated code spills rax, and jumps here with its return address in
 * rax.
 */
void after_store(void);

/* Returns whether a read of this address succeeds. */
bool try_read(uint64_t address);
/* Sets the program's vector registers from an XSAVE image, as ptrace gives it. */
void set_vectors(const void *image, size_t size);
/*
 * Copies the XSAVE image, but with zeros for the x87 pointers, the reserved bytes and the header.
 */
void copy_vector_values(uint8_t values[VECTORS_SIZE]);

/*
 * The state on which movement.c tests an instruction. Each row is one operand, and has both a
 * vector register and a general register. A memory operand is at rdi.
 */
#define TEST_ROWS 4
struct test_state {
    _Alignas(64) uint8_t memory[64];
    uint8_t vectors[TEST_ROWS][64];
    uint64_t general[TEST_ROWS]; /* rax, rcx, rdx, r8 */
};

/* Each of these loads the state into the registers, calls `code`, and stores the registers back. */
void run_with_xmm(struct test_state *test_state, const uint8_t *code);
void run_with_ymm(struct test_state *test_state, const uint8_t *code);
void run_with_zmm(struct test_state *test_state, const uint8_t *code);
