/* Stores translated blocks, finds them by the program's addresses, and links them together. */
#include "cache.h"

#include "programs/translator/clone/clone.h"
#include "programs/translator/clone/machine_x86_64.h"
#include "x87.h"

#define CODE_SIZE (64 << 20)
#define LARGEST_BLOCK (256 << 10)
#define MAX_EXITS_PER_BLOCK 256
#define BUCKETS (1 << 16) /* indexed by an address's low 16 bits, which one movzx extracts */

static _Alignas(ASC_PAGE_SIZE) uint8_t translations[CODE_SIZE];

/* A hash table with chaining. The index zero ends a chain. */
static struct block {
    uint64_t address;
    uint32_t offset, next;
} blocks[1 << 18];
static uint32_t block_count, first_blocks[BUCKETS];

/*
 * The hash table for indirect branches. Each entry is the offset of a landing: code that compares
 * the branch's target with one block's address, and on a mismatch jumps to an older landing. The
 * last landing, at offset zero, returns to the translator.
 */
static uint32_t landings[BUCKETS];

static struct exit exits[1 << 19];
static uint32_t exit_count;

/*
 * These ranges cover all the code that has been translated. When the table is full, the last range
 * grows.
 */
static struct span sources[256];
static size_t source_count;

void cache_forget_all(void) {
    for (uint32_t i = 1; i < block_count; i++)
        first_blocks[blocks[i].address % BUCKETS] = landings[blocks[i].address % BUCKETS] = 0;
    x87_restore_original_address();
    x87_copy_count = 0;
    code = translations;
    block_count = 1;
    exit_count = 0;
    source_count = 0;
    emit_unspill(RAX);
    emit_unspill(RCX);
    emit_exit(EXIT_INDIRECT, 0);
}

bool cache_make_room(void) {
    bool is_full = code + LARGEST_BLOCK > translations + CODE_SIZE ||
                   block_count == ASC_COUNT(blocks) ||
                   exit_count + MAX_EXITS_PER_BLOCK > ASC_COUNT(exits) ||
                   x87_copy_count + MAX_EXITS_PER_BLOCK > MAX_X87_COPIES;
    if (is_full)
        cache_forget_all();
    return is_full;
}

void cache_forget(uint64_t start, uint64_t size) {
    for (size_t i = 0; size && i < source_count; i++)
        if (start < sources[i].end && sources[i].start < start + size)
            cache_forget_all();
}

void cache_note_source(uint64_t start, uint64_t end) {
    const uint64_t nearby = 64 << 10;
    struct span *source = sources;
    while (source < sources + smaller(source_count, ASC_COUNT(sources) - 1) &&
           (start > source->end + nearby || end + nearby < source->start))
        source++;
    if (source == sources + source_count)
        sources[source_count++] = (struct span){.start = start, .end = end};
    source->start = smaller(source->start, start);
    source->end = source->end > end ? source->end : end;
}

uint8_t *cache_find(uint64_t address) {
    for (uint32_t i = first_blocks[address % BUCKETS]; i; i = blocks[i].next)
        if (blocks[i].address == address)
            return translations + blocks[i].offset;
    return NULL;
}

void cache_add(uint64_t address, uint8_t *block) {
    uint32_t *first = &first_blocks[address % BUCKETS];
    blocks[block_count] = (struct block){
        .address = address, .offset = (uint32_t)(block - translations), .next = *first};
    *first = block_count++;
}

/* Neither a landing nor emit_indirect_jump's code changes the program's flags. */
void cache_add_landing(uint64_t address, const uint8_t *block) {
    uint32_t *first = &landings[address % BUCKETS], older = *first;
    *first = (uint32_t)(code - translations);
    emit_load(RCX, at_translator(&machine.target), 8);
    emit_constant(RAX, -address);
    emit(LOAD_ADDRESS, 8, RCX, at_indexed(RAX, RCX, 1, 0));
    EMIT("\xe3\x05"); /* jrcxz past the next jump */
    emit_jump(ALWAYS, translations + older);
    emit_unspill(RAX);
    emit_unspill(RCX);
    emit_jump(ALWAYS, block);
}

void emit_indirect_jump(void) {
    emit_spill(RAX);
    emit_spill(RCX);
    emit_load(RCX, at_translator(&machine.target), 2);
    emit(LOAD_ADDRESS, 8, RAX, at_translator(landings));
    emit_load(RCX, at_indexed(RAX, RCX, sizeof *landings, 0), sizeof *landings);
    emit(LOAD_ADDRESS, 8, RAX, at_indexed(RAX, RCX, 1, translations - (uint8_t *)landings));
    EMIT("\xff\xe0"); /* jmp rax */
}

const struct exit *exit_taken(void) {
    return &exits[machine.exit];
}

struct exit *emit_exit(enum exit_kind kind, uint64_t address) {
    emit_store_constant(at_translator(&machine.exit), exit_count, sizeof machine.exit);
    emit_jump(ALWAYS, leave_code);
    exits[exit_count] = (struct exit){.kind = kind, .address = address, .code = code};
    return &exits[exit_count++];
}

void link_jump(uint8_t *jump, uint64_t address) {
    const uint8_t *block = cache_find(address);
    set_jump_target(jump, block ? block : code);
    if (!block)
        emit_exit(EXIT_BRANCH, address)->code = jump;
}
