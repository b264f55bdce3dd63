/* Checks the translator's instruction encoder, taint records and comparison of undefined bytes. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "programs/translator/clone/machine_x86_64.h"
#include "programs/translator/clone/undefined.h"
#include "programs/translator/taint/record.h"
#include "programs/translator/x86_64/emit.h"

struct machine machine;
static uint8_t emitted[64], map[2 * ASC_PAGE_SIZE];
static uint64_t last_alarm;

uint8_t *map_at(uint64_t address) {
    return &map[address];
}

void raise_alarm(uint64_t instruction) {
    last_alarm = instruction;
}

void sentinel_ignore_byte(uint64_t address) {
}

_Noreturn void fail_epoch(enum clone_error error, uint64_t address) {
    abort();
}

#define ASSERT_EMITS(statement, bytes)                                                             \
    do {                                                                                           \
        code = emitted;                                                                            \
        statement;                                                                                 \
        assert(code == emitted + sizeof bytes - 1 && !memcmp(emitted, bytes, sizeof bytes - 1));   \
    } while (0)

static void test_encodings(void) {
    /* mov rax, [rsp + 8] needs a SIB byte. */
    ASSERT_EMITS(emit_load(RAX, at_register(RSP, 8), 8), "\x48\x8b\x44\x24\x08");
    /* movzx r9d, byte [rcx + 0x100] */
    ASSERT_EMITS(emit_load(R9, at_register(RCX, 0x100), 1), "\x44\x0f\xb6\x89\x00\x01\x00\x00");
    /* lea rcx, [rax + r8 * 4 - 1] */
    ASSERT_EMITS(emit(LOAD_ADDRESS, 8, RCX, at_indexed(RAX, R8, 4, -1)), "\x4a\x8d\x4c\x80\xff");
    /* mov word [rip + 0x17], 0x1234 counts from the end of its immediate. */
    ASSERT_EMITS(emit_store_constant(at_translator(emitted + 32), 0x1234, 2),
                 "\x66\xc7\x05\x17\x00\x00\x00\x34\x12");
    ASSERT_EMITS(emit_constant(R10, 1ull << 32), "\x49\xba\x00\x00\x00\x00\x01\x00\x00\x00");
    ASSERT_EMITS(emit_jump(IF_EQUAL, emitted), "\x0f\x84\xfa\xff\xff\xff");
}

static uint64_t taint_of_rax_after(enum record_kind kind, uint64_t address, unsigned size,
                                   bool widens) {
    uint64_t taint;
    record_apply(make_record(kind, 0, address, size, widens));
    memcpy(&taint, map, sizeof taint);
    return taint;
}

static void test_records(void) {
    const uint64_t data = ASC_PAGE_SIZE, clean = data + 64;
    record_apply(make_record(TAINT, 0, data + 1, 1, false));
    assert(taint_of_rax_after(LOAD, data, 8, false) == 0xff00);
    assert(taint_of_rax_after(ADD, data + 1, 8, false) == 0xffff);
    assert(taint_of_rax_after(MIX, clean, 8, false) == UINT64_MAX);
    assert(taint_of_rax_after(SPREAD, clean, 2, false) == UINT64_MAX << 16);
    record_apply(make_record(ASSERT, 0, 0x401000, 8, false));
    assert(last_alarm == 0x401000);
    assert(taint_of_rax_after(LOAD, clean, 4, true) == 0);
    record_apply(make_record(ASSERT, 0, 0x402000, 8, false));
    assert(last_alarm == 0x401000);

    const unsigned last_lane = X87 - LANE;
    assert(is_nameable(last_lane) && !is_nameable(last_lane + 1));
    assert(register_in(make_record(LOAD, last_lane, data, LANE, false)) == last_lane);
}

static void test_only_undefined_bytes_may_differ(void) {
    static uint8_t own[16], expected[16];
    const uint64_t address = (uintptr_t)own;
    const struct comparison both = {
        .own = own, .expected = expected, .size = sizeof own, .address = address};
    expected[1] = 0x03;
    allow_bits(address + 1, 0x01);
    assert(differs(&both));
    allow_bits(address + 1, 0x02);
    assert(!differs(&both));

    allow_either(address + 2, 0, 0x55);
    expected[2] = 0x54;
    assert(differs(&both));
    expected[2] = 0x55;
    assert(!differs(&both));

    /* A placeholder still counts where the program has copied it. */
    store_placeholders(address + 4, 2);
    memcpy(own + 10, own + 4, 2);
    assert(!differs(&both));
    own[11]++;
    assert(differs(&both));
}

int main(void) {
    test_encodings();
    test_records();
    test_only_undefined_bytes_may_differ();
}
