/* Emulates `rep movs` and `rep stos`. */
#include "strings.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/secret.h"
#include "programs/translator/taint/taint.h"

#define DIRECTION_FLAG 0x400

bool is_bulk_string(const struct instruction *instruction) {
    const ZydisDecodedInstruction *decoded = &instruction->decoded;
    return is_repeated(instruction) && is_memory(instruction->operands) &&
           is_written(instruction->operands) && decoded->address_width == 64 &&
           !(decoded->attributes & ZYDIS_ATTRIB_HAS_SEGMENT);
}

static void copy(uint64_t to, uint64_t from, uint64_t size) {
    memmove((void *)to, (const void *)from, size);
    taint_copy(to, from, size);
}

/* A move that reads what it has just written repeats a pattern, so it takes several copies. */
static void move(uint64_t to, uint64_t from, uint64_t size, uint64_t width, bool goes_down) {
    uint64_t lead = goes_down ? from - to : to - from;
    uint64_t stride = lead == 0 || lead >= size ? size
                      : lead < width            ? width
                                                : lead / width * width;
    for (uint64_t done = 0, piece; done < size; done += piece) {
        piece = smaller(stride, size - done);
        uint64_t at = goes_down ? size - done - piece : done;
        copy(to + at, from + at, piece);
    }
}

static void store(uint64_t to, uint64_t size, unsigned width) {
    const uint64_t *pattern = &machine.registers.general[RAX];
    for (uint64_t done = 0, piece; done < size; done += piece) {
        piece = done ? smaller(done, size - done) : width;
        memcpy((char *)to + done, done ? (const void *)to : pattern, piece);
    }
    taint_spread(to, size, RAX, width);
}

void run_string(const struct registers *goal) {
    struct registers *now = &machine.registers;
    uint64_t *general = now->general, count = general[RCX];
    struct instruction instruction;
    if (!decode(&instruction, now->address))
        fail_epoch(OTHER_PATH, now->address);
    unsigned width = instruction.operands->size / 8u;
    bool goes_down = now->flags & DIRECTION_FLAG, moves = is_memory(&instruction.operands[1]);
    uint64_t stride = goes_down ? -(uint64_t)width : width;

    uint64_t to_goal = goal && goal->address == now->address ? count - goal->general[RCX] : 0;
    bool stops_early =
        to_goal && to_goal <= count && goal->general[RDI] == general[RDI] + to_goal * stride;
    count = stops_early ? to_goal : count;
    uint64_t size = count * width, lowest = goes_down ? width - size : 0;
    if (moves)
        move(general[RDI] + lowest, general[RSI] + lowest, size, width, goes_down);
    else
        store(general[RDI] + lowest, size, width);
    if (parameters.hint_count && size)
        secret_scan(general[RDI] + lowest, size, now->address);

    general[RCX] -= count;
    general[RDI] += count * stride;
    general[RSI] += moves ? count * stride : 0;
    now->address = stops_early ? now->address : instruction.next;
}
