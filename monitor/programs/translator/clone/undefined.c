/* Keeps notes on the undefined bytes, and compares memory with allowance for them. */
#include "undefined.h"

#include "clone.h"
#include "digests.h"

#define MAX_PAGES 4096

/* The ways in which one byte of the clone's memory may differ from the program's. */
struct note {
    uint8_t flipped;     /* the one difference that is allowed, as an exclusive or */
    uint8_t free_bits;   /* any of these bits may differ */
    uint8_t placeholder; /* this byte of a placeholder, in case the other is overwritten */
};

/* A hash table of pages with open addressing. The address zero marks a free slot. */
static uint64_t noted_pages[MAX_PAGES];
static struct note notes[MAX_PAGES][ASC_PAGE_SIZE];

static bool has_notes, has_placeholders;
static uint8_t bits_beside_value[UINT8_MAX + 1];
static uint32_t word_with_free_top; /* or zero */

static struct note *find_note(uint64_t address, bool adds) {
    uint64_t page = page_of(address);
    for (size_t tries = 0; page && tries < MAX_PAGES; tries++) {
        size_t place = (page / ASC_PAGE_SIZE + tries) % MAX_PAGES;
        if (!noted_pages[place] && adds)
            noted_pages[place] = page;
        if (noted_pages[place] == page)
            return &notes[place][address - page];
        if (!noted_pages[place])
            break;
    }
    return NULL;
}

static struct note *add_note(uint64_t address) {
    struct note *note = find_note(address, true);
    if (!note)
        fail_epoch(NO_MEMORY, address);
    sentinel_ignore_byte(address);
    has_notes = true;
    return note;
}

void store_placeholders(uint64_t address, size_t size) {
    for (size_t i = 0; i < size; i++) {
        uint8_t half = (uint8_t)(PLACEHOLDER >> i % 2 * 8);
        ((uint8_t *)address)[i] = add_note(address + i)->placeholder = half;
    }
    has_placeholders = true;
}

void allow_either(uint64_t address, uint8_t one, uint8_t other) {
    if (one != other)
        add_note(address)->flipped = one ^ other;
}

void allow_bits(uint64_t address, uint8_t bits) {
    if (bits)
        add_note(address)->free_bits |= bits;
}

void allow_bits_in_copies(uint8_t value, uint8_t bits) {
    bits_beside_value[value] |= bits;
}

void allow_top_byte_of(uint32_t word) {
    word_with_free_top = word;
}

bool has_undefined_bytes(void) {
    return has_notes || word_with_free_top;
}

static bool is_placeholder(const struct comparison *comparison, size_t offset) {
    const uint8_t *own = comparison->own;
    return has_placeholders && offset + 1 < comparison->size &&
           (own[offset] | own[offset + 1] << 8) == PLACEHOLDER;
}

static bool is_copy_with_free_bits(const struct comparison *comparison, size_t offset) {
    uint64_t own;
    if ((comparison->address + offset) % sizeof own || offset + sizeof own > comparison->size)
        return false;
    memcpy(&own, comparison->own + offset, sizeof own);
    return own <= UINT8_MAX && !((own ^ comparison->expected[offset]) & ~bits_beside_value[own]);
}

bool differs_at(const struct comparison *comparison, size_t offset) {
    uint8_t own = comparison->own[offset], difference = own ^ comparison->expected[offset];
    if (!difference || is_placeholder(comparison, offset) ||
        (offset > 0 && is_placeholder(comparison, offset - 1)) ||
        is_copy_with_free_bits(comparison, offset))
        return false;
    if (word_with_free_top && offset >= 3 &&
        memcmp(comparison->own + offset - 3, &word_with_free_top, 3) == 0)
        return false;
    const struct note *note =
        comparison->address ? find_note(comparison->address + offset, false) : NULL;
    return !note || !(difference == note->flipped || !(difference & ~note->free_bits) ||
                      (note->placeholder && own == note->placeholder));
}

bool differs(const struct comparison *comparison) {
    if (memcmp(comparison->own, comparison->expected, comparison->size) == 0)
        return false;
    for (size_t offset = 0; offset < comparison->size; offset++)
        if (differs_at(comparison, offset))
            return true;
    return false;
}
