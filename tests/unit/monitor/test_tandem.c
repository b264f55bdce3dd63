/* Checks how monitor/programs/tandem compares calls, and how it applies rewrite rules. */
#include <assert.h>
#include <fcntl.h>
#include <setjmp.h>

#include "core/abi_x86_64.h"
#include "programs/tandem/comparator.h"
#include "programs/tandem/compare.h"
#include "programs/tandem/report.h"
#include "programs/tandem/rewrites.h"

/* These take the place of report.c, which would end the process. */
static jmp_buf deviation;

void report_progress(void) {
}

void report_deviation(const struct rendezvous *rendezvous) {
    longjmp(deviation, 1);
}

void report_final_deviation(const struct rendezvous *rendezvous, const char *reason) {
    longjmp(deviation, 1);
}

void report_end(int status) {
    abort();
}

static struct draft *new_record(enum record_kind kind, uint32_t number) {
    static struct draft drafts[100];
    static size_t used;
    assert(used < ASC_COUNT(drafts));
    draft_begin(&drafts[used], kind, 0)->number = number;
    return &drafts[used++];
}

static const struct record *plain(uint32_t number) {
    return new_record(CALL, number)->record;
}

static const struct record *returning(int64_t value) {
    struct record *record = new_record(RETURN, 0)->record;
    record->value = value;
    return record;
}

static const struct record *opening(int dirfd, const char *path, int flags, int mode) {
    struct draft *draft = new_record(CALL, ASC_NR_openat);
    draft_add_number(draft, 0, FIELD_NUMBER, dirfd);
    draft_add(draft, 1, FIELD_STRING, path, strlen(path));
    draft_add_number(draft, 2, FIELD_NUMBER, flags);
    draft_add_number(draft, 3, FIELD_NUMBER, mode);
    return draft->record;
}

static const struct record *writing(int fd, const char *text) {
    struct draft *draft = new_record(CALL, ASC_NR_write);
    draft_add_number(draft, 0, FIELD_NUMBER, fd);
    draft_add(draft, 1, FIELD_DATA, text, strlen(text));
    return draft->record;
}

static struct decision compare(const struct record *live, const struct record *second) {
    return tandem_comparator.compare(&(struct rendezvous){.recorded = live, .own = second});
}

static bool deviates(const struct record *live, const struct record *second) {
    if (setjmp(deviation))
        return true;
    compare(live, second);
    return false;
}

static void skip(const struct record *live, const struct record *second, int64_t result) {
    assert(compare(live, second).kind == SKIP);
    tandem_comparator.note_result(&(struct rendezvous){.recorded = live, .own = returning(result)});
}

static void test_only_what_the_kernel_reads_differs(void) {
    assert(are_same_call(opening(3, "/a", O_RDONLY, 1), opening(4, "/a", O_RDONLY, 2)));
    assert(differing_arguments(opening(3, "a", O_CREAT, 1), opening(4, "a", O_CREAT, 2)) ==
           (1 << 0 | 1 << 3));
}

static bool are_temporary_names(const char *live, const char *second, int mode) {
    int flags = O_CREAT | O_EXCL;
    return temporary_name(opening(0, live, flags, mode), opening(0, second, flags, mode));
}

static void test_temporary_names(void) {
    assert(are_temporary_names("/tmp/aB3dE9.c", "/tmp/Zx81qq.c", 0600));
    assert(!are_temporary_names("/tmp/aB3dE9.c", "/tmp/Zx81qq.c", 0644));
    assert(!are_temporary_names("/tmp/aB3dE9.c", "/tmp/Zx81qq.h", 0600));
    assert(!are_temporary_names("/tmp/draft1", "/tmp/draft2", 0600));
}

static void add_rule(enum rewrite_kind kind, uint32_t number, unsigned detail) {
    char text[32];
    snprintf(text, sizeof text, "%c %u %u", kind, number, detail);
    assert(rewrites_add(text));
}

static void test_accept_holds_only_under_its_condition(void) {
    assert(deviates(writing(2, "usage: a"), writing(2, "usage: b")));
    add_rule(ACCEPT, ASC_NR_write, 1 << 1);
    assert(rewrites_add_condition("0 1 usage:*"));
    assert(compare(writing(2, "usage: a"), writing(2, "usage: b")).kind == SAME);
    assert(deviates(writing(2, "error"), writing(2, "usage: b")));
    assert(deviates(writing(2, "usage: a"), writing(3, "usage: b")));
}

static void test_reorder_keeps_the_result_of_a_deferred_call(void) {
    const struct record *first = plain(ASC_NR_getuid), *then = plain(ASC_NR_getgid),
                        *other = plain(ASC_NR_getpid);
    assert(deviates(first, then));
    add_rule(REORDER, ASC_NR_getuid, 0);
    add_rule(REORDER, ASC_NR_getgid, 0);
    skip(first, then, 1000);
    assert(compare(then, then).kind == SAME);
    assert(deviates(other, other));
    struct decision decision = compare(other, first);
    assert(decision.kind == ANSWER && decision.answer->value == 1000);
    assert(compare(other, other).kind == SAME);
}

static void test_resize_compares_only_the_bytes(void) {
    const struct record *whole = writing(1, "abcd"), *end = plain(ASC_NR_exit_group);
    add_rule(RESIZE, ASC_NR_write, 0);
    skip(writing(1, "ab"), whole, 2);
    skip(writing(1, "cdef"), whole, 4);
    assert(compare(end, whole).answer->value == 4);
    assert(deviates(end, end));
    assert(deviates(end, writing(1, "ex")));
    assert(compare(end, writing(1, "ef")).answer->value == 2);
    assert(compare(end, end).kind == SAME);
}

int main(void) {
    test_only_what_the_kernel_reads_differs();
    test_temporary_names();
    test_accept_holds_only_under_its_condition();
    test_reorder_keeps_the_result_of_a_deferred_call();
    test_resize_compares_only_the_bytes();
    return puts("passed") < 0;
}
