/* Checks the pager's evictions and turns, with a fake clock and a fake memory file. */
#include <assert.h>

#include "features/paging/resident_set.h"

#define PAGES 16
#define SLOTS ASC_MIN_RESIDENT_PAGES

static bool is_decrypted[PAGES];
static uint64_t now;
static struct resident_set set;

uint64_t monotonic_nanoseconds(void) {
    return now;
}

void *allocate(size_t size) {
    return calloc(1, size);
}

bool plaintext_add(struct plaintext *plain, uint64_t address, struct failure *failure) {
    assert(!is_decrypted[address / ASC_PAGE_SIZE]);
    is_decrypted[address / ASC_PAGE_SIZE] = true;
    return true;
}

bool plaintext_remove(struct plaintext *plain, uint64_t address, uint64_t size,
                      struct failure *failure) {
    assert(size == ASC_PAGE_SIZE && is_decrypted[address / ASC_PAGE_SIZE]);
    is_decrypted[address / ASC_PAGE_SIZE] = false;
    return true;
}

static void reset(void) {
    static struct plaintext plain = {
        .source = {.size = PAGES * ASC_PAGE_SIZE, .record.slot_count = SLOTS}};
    free(set.is_present);
    free(set.slots);
    memset(is_decrypted, 0, sizeof is_decrypted);
    resident_set_init(&set, &plain);
    now = 10 * TURN_NANOSECONDS;
}

static enum fault_result fault(uint32_t thread, uint64_t page, bool is_oldest) {
    struct failure failure;
    const struct fault event = {.space = 3, .thread = thread, .page = page * ASC_PAGE_SIZE};
    return resident_set_serve(&set, &event, is_oldest, &failure);
}

static void test_only_the_newest_pages_stay(void) {
    reset();
    for (unsigned page = 0; page < PAGES; page++) {
        assert(fault(1, page, true) == SERVED);
        for (unsigned other = 0; other < PAGES; other++)
            assert(is_decrypted[other] == (other <= page && other + SLOTS > page));
    }
}

static void test_another_thread_waits_until_the_holder_is_silent(void) {
    reset();
    assert(fault(1, 0, true) == SERVED);
    assert(fault(2, 0, true) == SERVED); /* the page is present */
    assert(fault(2, 9, true) == NOT_YET && !is_decrypted[9]);
    now += TURN_NANOSECONDS + 1;
    assert(fault(2, 9, true) == SERVED && is_decrypted[9]);
}

static void test_a_holder_yields_after_one_instructions_faults(void) {
    reset();
    for (unsigned page = 0; page < SLOTS; page++)
        assert(fault(1, page, page == 0) == SERVED);
    assert(fault(1, 8, false) == NOT_YET);
    assert(fault(2, 9, true) == SERVED);
}

int main(void) {
    test_only_the_newest_pages_stay();
    test_another_thread_waits_until_the_holder_is_silent();
    test_a_holder_yields_after_one_instructions_faults();
}
