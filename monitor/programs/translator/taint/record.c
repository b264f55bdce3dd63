/* The reference implementation of the taint records. */
#include "record.h"

uint8_t any_of(const uint8_t *bytes, size_t size) {
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++)
        any |= bytes[i];
    return any;
}

void record_apply(struct record record) {
    unsigned size = 1u << record.size_log;
    uint8_t *reg = map_at(register_in(record)), result[WIDEST] = {0};
    if (record.kind == ASSERT) {
        if (any_of(reg, size))
            raise_alarm(record.address);
        return;
    }
    uint8_t *other = map_at(record.address);
    uint8_t any = any_of(other, size) | (record.kind == MIX ? any_of(reg, size) : 0);
    for (unsigned i = 0; i < size; i++)
        result[i] = record.kind == CLEAR   ? 0
                    : record.kind == TAINT ? UINT8_MAX
                    : record.kind == LOAD  ? other[i]
                    : record.kind == STORE ? reg[i]
                    : record.kind == ADD   ? reg[i] | other[i]
                                           : any;
    bool changes_other = record.kind == CLEAR || record.kind == TAINT || record.kind == STORE;
    __builtin_memcpy(changes_other ? other : reg, result, record.widens ? sizeof(uint64_t) : size);
}
