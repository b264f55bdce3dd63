/* Sorts an instruction's operands into the sources and the targets of taint. */
#include "parts.h"

static struct part part_of_register(const struct instruction *instruction, const operand *each,
                                    ZydisRegister reg, unsigned size) {
    ZydisRegisterClass class = ZydisRegisterGetClass(reg);
    uint64_t id = (uint64_t)ZydisRegisterGetId(reg);
    int general = number_of(reg);
    if (general != NO_REGISTER) {
        bool is_high_byte = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
        return (struct part){.operand = each,
                             .shadow = in_register(8 * (uint64_t)general + is_high_byte),
                             .size = general == RSP ? 0 : size};
    }
    if (class >= ZYDIS_REGCLASS_XMM && class <= ZYDIS_REGCLASS_ZMM) {
        /* Only in SSE does a partial operand always mean the register's lowest bytes. */
        bool is_whole = instruction->decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
        return (struct part){.operand = each,
                             .shadow = in_register(VECTORS + WIDEST * id),
                             .size =
                                 is_whole ? (unsigned)LANE << (class - ZYDIS_REGCLASS_XMM) : size};
    }
    if (class == ZYDIS_REGCLASS_MASK && (id || each->encoding != ZYDIS_OPERAND_ENCODING_MASK))
        return (struct part){.operand = each, .shadow = in_register(MASKS + 8 * id), .size = 8};
    /*
     * The x87 stack rotates, so its registers share one shadow that is never cleared. MMX aliases
     * them.
     */
    bool is_x87 = class == ZYDIS_REGCLASS_X87 || class == ZYDIS_REGCLASS_MMX;
    return (struct part){.operand = each, .shadow = in_register(X87), .size = is_x87 ? 8 : 0};
}

/* A string instruction's pointers and count don't get the taint of the data that it moves. */
static bool is_cursor(const struct instruction *instruction, const operand *each) {
    int reg = number_of(each->reg.value);
    return category_of(instruction) == ZYDIS_CATEGORY_STRINGOP && reg != RAX;
}

/* The decoder reports these as plain stores, although they may leave some bytes unchanged. */
static bool stores_by_vector_mask(const struct instruction *instruction) {
    switch (instruction->decoded.mnemonic) {
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return true;
    default:
        return false;
    }
}

static void add_source(struct parts *parts, struct part *part) {
    if (part->size)
        parts->sources[parts->source_count++] = part;
}

void find_parts(struct parts *parts, const struct instruction *instruction) {
    parts->instruction = instruction;
    parts->has_unknown_source = false;
    parts->source_count = parts->target_count = 0;
    struct part *extra = parts->all + ZYDIS_MAX_OPERAND_COUNT;
    FOR_EACH_OPERAND (each, instruction) {
        struct part *part = &parts->all[each - instruction->operands];
        *part = (struct part){.operand = each, .size = is_memory(each) ? each->size / 8u : 0};
        if (each->type == ZYDIS_OPERAND_TYPE_REGISTER && !is_cursor(instruction, each))
            *part = part_of_register(instruction, each, each->reg.value, each->size / 8u);
        if (each->type == ZYDIS_OPERAND_TYPE_MEMORY && each->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
            unsigned size = instruction->operands->size / 8u;
            extra[0] = part_of_register(instruction, each, each->mem.base, size);
            extra[1] = part_of_register(instruction, each, each->mem.index, size);
            add_source(parts, &extra[0]);
            add_source(parts, &extra[1]);
        }
        parts->has_unknown_source |=
            each->type == ZYDIS_OPERAND_TYPE_MEMORY && each->mem.type == ZYDIS_MEMOP_TYPE_VSIB;

        /*
         * A target that may keep its old value is a source too. The decoder also calls a string
         * instruction's write conditional, but only because its count may be zero.
         */
        bool may_stay = part->shadow.offset == X87 ||
                        (is_memory(each) && stores_by_vector_mask(instruction)) ||
                        (each->actions & ZYDIS_OPERAND_ACTION_CONDWRITE &&
                         category_of(instruction) != ZYDIS_CATEGORY_STRINGOP);
        if (each->actions & ZYDIS_OPERAND_ACTION_MASK_READ || may_stay)
            add_source(parts, part);
        if (is_written(each) && part->size)
            parts->targets[parts->target_count++] = part;
    }
}

struct shadow shadow_of(const struct parts *parts, struct part *part) {
    if (is_memory(part->operand) && !part->shadow.base)
        part->shadow = note_address(parts->instruction, part->operand);
    return part->shadow;
}
