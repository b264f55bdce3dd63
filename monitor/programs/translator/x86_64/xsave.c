/* Allows for XSAVE's choices. Volume 1, chapter 13 of Intel's manual gives the image's layout. */
#include "xsave.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/undefined.h"

enum { X87_SET, SSE_SET, FIRST_EXTENDED_SET };

#define INITIAL_X87_CONTROL 0x37f
#define X87_POINTERS 6
#define IN_USE_BITS 512
#define EXTENDED_AREA 576

static const struct span x87_header = {.start = 0, .end = 24};
static const struct span mxcsr = {.start = 24, .end = 32};
static const struct span x87_registers = {.start = 32, .end = 160};
static const struct span xmm_registers = {.start = 160, .end = 416};

enum xsave_form xsave_form_of(const struct instruction *instruction) {
    switch (instruction->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
        return XSAVE_PLAIN;
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
        return XSAVE_OPTIMISED;
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
        return XSAVE_COMPACTED;
    default:
        return NO_XSAVE;
    }
}

static bool is_zero(struct span part) {
    while (part.start < part.end && !machine.vectors[part.start])
        part.start++;
    return part.start == part.end;
}

static bool x87_is_initial(void) {
    return *(const uint16_t *)machine.vectors == INITIAL_X87_CONTROL &&
           is_zero((struct span){.start = sizeof(uint16_t), .end = X87_POINTERS}) &&
           is_zero(x87_registers);
}

/*
 * At `to`, the program has either this part of the registers or the bytes that were there before.
 */
static void allow_for_omission(struct span part, uint64_t to, bool is_unpredictable) {
    for (uint64_t at = part.start; at < part.end; at += 2, to += 2) {
        const uint8_t *stored = &machine.vectors[at], *earlier = (const uint8_t *)to;
        allow_either(to, earlier[0], stored[0]);
        allow_either(to + 1, earlier[1], stored[1]);
        if (is_unpredictable && (earlier[0] != stored[0] || earlier[1] != stored[1]))
            store_placeholders(to, 2);
    }
}

/*
 * Returns the set's bit if the clone can't tell whether the program stored the set, or else zero.
 */
static uint8_t allow_for_set(unsigned set, struct span registers, uint64_t to, enum xsave_form form,
                             uint64_t image) {
    uint8_t bit = (uint8_t)(1 << set);
    /*
     * Most initial sets are unused, or fresh from VZEROUPPER, and the program omits them as the
     * clone does. Placeholders there would only upset a program that reads its stale stack.
     */
    bool is_unpredictable = set == SSE_SET || machine.vectors[IN_USE_BITS] & bit;
    allow_bits(image + IN_USE_BITS, bit);
    if (form != XSAVE_PLAIN)
        allow_for_omission(registers, to, is_unpredictable);
    if (form != XSAVE_PLAIN && set == X87_SET)
        allow_for_omission(x87_header, image, is_unpredictable);
    if (form == XSAVE_COMPACTED && set == SSE_SET)
        allow_for_omission(mxcsr, image + mxcsr.start, is_unpredictable);
    /* The instruction then omits the set, and leaves the placeholders alone. */
    machine.vectors[IN_USE_BITS] &= (uint8_t)~bit;
    return is_unpredictable ? bit : 0;
}

void xsave_prepare(enum xsave_form form, uint64_t image) {
    uint64_t requested = machine.registers.general[RAX], compacted = image + EXTENDED_AREA;
    uint8_t unpredictable = 0;
    if (requested >> X87_SET & 1 && x87_is_initial())
        unpredictable |=
            allow_for_set(X87_SET, x87_registers, image + x87_registers.start, form, image);
    if (requested >> SSE_SET & 1 && is_zero(xmm_registers))
        unpredictable |=
            allow_for_set(SSE_SET, xmm_registers, image + xmm_registers.start, form, image);
    for (unsigned set = FIRST_EXTENDED_SET; set < REGISTER_SETS; set++) {
        struct span registers = parameters.processor.register_sets[set];
        if (!(requested >> set & 1) || registers.start == registers.end)
            continue;
        uint64_t to = form == XSAVE_COMPACTED ? compacted : image + registers.start;
        if (is_zero(registers))
            unpredictable |= allow_for_set(set, registers, to, form, image);
        compacted += registers.end - registers.start;
    }
    /* Stale stack is often copied: glibc's sigaction hands its caller 120 bytes of it. */
    allow_bits_in_copies(machine.vectors[IN_USE_BITS] & (uint8_t)requested, unpredictable);
}
