/*
 * Handles the XSAVE image of the vector registers. Volume 1, chapter 13 of Intel's manual gives its
 * layout.
 */
#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"

#define X87_POINTERS 6 /* the last opcode, instruction and operand */
#define MXCSR 24
#define XMM_END 416
#define HEADER 512
#define HEADER_SIZE 64

_Static_assert(offsetof(struct machine, registers) == 2688 &&
                   offsetof(struct machine, exit) == 2848 &&
                   offsetof(struct machine, spills) == 2880,
               "machine.S has these offsets");

struct machine machine;

extern uint32_t components;
void adopt_vectors(const uint8_t *image);

/* The state passes through the processor, so that the image is exactly what XSAVE would store. */
void set_vectors(const void *image, size_t size) {
    static _Alignas(64) uint8_t aligned[VECTORS_SIZE];
    uint64_t in_use;
    memcpy(aligned, image, smaller(size, sizeof aligned));
    memcpy(&in_use, aligned + HEADER, sizeof in_use);
    in_use &= components;
    memcpy(aligned + HEADER, &in_use, sizeof in_use);
    adopt_vectors(aligned);
}

void copy_vector_values(uint8_t values[VECTORS_SIZE]) {
    memcpy(values, machine.vectors, VECTORS_SIZE);
    memset(values + X87_POINTERS, 0, MXCSR - X87_POINTERS);
    memset(values + XMM_END, 0, HEADER + HEADER_SIZE - XMM_END);
}
