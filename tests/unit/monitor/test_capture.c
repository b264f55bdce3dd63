/* Checks the parts of monitor/shared/capture that need no tracee. */
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "core/abi_x86_64.h"
#include "shared/capture/held_signals.h"
#include "shared/capture/significance.h"
#include "shared/capture/tokens.h"

static void test_a_draft_builds_a_record(void) {
    struct draft draft = {0};
    draft_begin(&draft, CALL, 7);
    draft_add_number(&draft, 0, FIELD_NUMBER, -3);
    draft_add(&draft, 1, FIELD_DATA, "abc", 3);
    memset(draft_extend(&draft, 5000), 'd', 5000);
    draft_retract(&draft, 4999);

    const struct record *record = draft.record;
    assert(record_is_valid(record) && record->thread == 7 && record->size == 32);
    assert(number_in(find_field(record, 0)) == -3 && !find_field(record, 2));
    /* Records are compared as bytes, so the padding must be zero. */
    const struct field *data = stream_field(record);
    assert(data->size == 4 && memcmp(data->bytes, "abcd\0\0\0", 8) == 0);
    assert(!next_field(record, data));
    draft_free(&draft);
}

static void test_malformed_records_are_invalid(void) {
    struct draft draft = {0};
    draft_begin(&draft, CALL, 0);
    draft_add(&draft, 0, FIELD_BYTES, "abc", 3);
    struct field *field = draft_last(&draft, 0, FIELD_BYTES);
    assert(record_is_valid(draft.record));
    field->size = 9;
    assert(!record_is_valid(draft.record));
    field->size = 3;
    field->kind = FIELD_NUMBER;
    assert(!record_is_valid(draft.record));

    /* Each of these kinds requires fields. */
    assert(!record_is_valid(draft_begin(&draft, START, 0)));
    assert(!record_is_valid(draft_begin(&draft, EXEC, 0)));
    assert(!record_is_valid(draft_begin(&draft, SIGNAL, 0)));
    assert(!record_is_valid(draft_begin(&draft, RECORD_KINDS, 0)));
    draft_free(&draft);
}

static void learn(struct tokens *tokens, int64_t recorded, int64_t own) {
    struct draft drafts[2] = {0};
    for (int side = 0; side < 2; side++) {
        draft_begin(&drafts[side], CALL, 0);
        draft_add_number(&drafts[side], 0, FIELD_TOKEN, side ? own : recorded);
    }
    tokens_learn(tokens, drafts[0].record, drafts[1].record);
    draft_free(&drafts[0]);
    draft_free(&drafts[1]);
}

static void test_tokens(void) {
    struct tokens parent = {0}, child;
    learn(&parent, 10, 11);
    learn(&parent, 20, 21);
    tokens_copy(&child, &parent);
    learn(&parent, 10, 10);
    assert(tokens_translate(&parent, 10) == 10 && tokens_translate(&parent, 30) == 30);
    assert(tokens_translate(&child, 10) == 11 && tokens_translate(&child, 20) == 21);
    tokens_free(&parent);
    tokens_free(&child);
}

#define BITS(call, position, ...)                                                                  \
    significant_bits(ASC_NR_##call, position, (uint64_t[6]){__VA_ARGS__})

static void test_significant_bits(void) {
    assert(BITS(open, 2, 1, O_RDONLY) == 0 && BITS(open, 2, 1, O_DIRECTORY) == 0);
    assert(BITS(open, 2, 1, O_CREAT) == 07777 && BITS(open, 2, 1, O_TMPFILE) == 07777);
    assert(BITS(mknod, 2, 1, S_IFIFO) == 0 && BITS(mknod, 2, 1, S_IFCHR) == UINT64_MAX);
    assert(BITS(mmap, 4, [3] = MAP_ANONYMOUS) == 0 && BITS(mmap, 4, 0) == UINT64_MAX);
    assert(BITS(exit_group, 0, 0) == 0xff && BITS(write, 2, 0) == UINT64_MAX);
}

static void test_only_real_time_signals_queue(void) {
    struct held_signals held = {0};
    const int signals[] = {SIGUSR1, SIGRTMIN, SIGUSR1, SIGRTMIN};
    for (int i = 0; i < 4; i++)
        hold_signal(&held, &(siginfo_t){.si_signo = signals[i], .si_errno = i});
    assert(held.count == 3 && held.since);
    put_last_held_first(&held);
    for (int i = 0; i < 3; i++)
        assert(held.items[i].information.si_errno == 3 - i);
    ARRAY_FREE(&held);
}

int main(void) {
    test_a_draft_builds_a_record();
    test_malformed_records_are_invalid();
    test_tokens();
    test_significant_bits();
    test_only_real_time_signals_queue();
    return write(STDOUT_FILENO, "passed\n", 7) != 7;
}
