/* Checks monitor/shared/undo/undo_log.c. The working directory takes the place of the undo area. */
#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "shared/undo/undo_log.h"

static struct undo_area area;

/* Logs a write that replaces the bytes "old", made while this check is the newest. */
static void add_write(struct undo_log *undo_log, const char *path, uint64_t pending_check) {
    SCOPED_FD source = memfd_create("source", 0);
    assert(write(source, "--old--", 7) == 7);
    struct entry *entry = entry_new(WRITTEN, &(struct credentials){.user = 7});
    entry->names[0] = copy_string(path);
    entry->change.offset = 2;
    entry->change.saved_size = 3;
    entry->pending_check = pending_check;
    assert(undo_log_add(undo_log, entry, source));
}

static void start_with_three_writes(struct undo_log *undo_log) {
    undo_log_init(undo_log, &area, 42, "/bin/program");
    add_write(undo_log, "/a", 1);
    add_write(undo_log, "/b", 2);
    add_write(undo_log, "/c", 2);
}

static void test_a_loaded_log_has_only_the_changes_that_are_still_speculative(void) {
    struct undo_log written, loaded;
    struct failure failure;
    start_with_three_writes(&written);
    undo_log_complete(&written, written.items[1]);
    undo_log_commit(&written, 2);
    undo_log_drop_newest(&written, 1);
    assert(undo_log_load(&loaded, &area, written.name, &failure) == IN_USE);
    undo_log_close(&loaded);
    undo_log_close(&written);

    assert(undo_log_load(&loaded, &area, written.name, &failure) == LOADED);
    assert(loaded.count == 1 && loaded.header.pid == 42);
    const struct entry *entry = loaded.items[0];
    assert(strcmp(entry->names[0], "/b") == 0);
    assert(entry->change.is_complete && entry->change.credentials.user == 7);
    char saved[4] = "";
    assert(read_exactly(loaded.file, saved, 3, entry_saved_at(entry)) && strcmp(saved, "old") == 0);
    undo_log_close(&loaded);
}

static void test_a_log_without_changes_is_removed(void) {
    struct undo_log undo_log;
    start_with_three_writes(&undo_log);
    undo_log_commit(&undo_log, UINT64_MAX);
    assert(faccessat(area.logs, undo_log.name, F_OK, 0) == 0);
    undo_log_close(&undo_log);
    assert(faccessat(area.logs, undo_log.name, F_OK, 0) < 0);
}

static void test_a_truncated_log_is_unusable_and_stays(void) {
    struct undo_log written, loaded;
    struct failure failure;
    start_with_three_writes(&written);
    assert(ftruncate(written.file, (off_t)written.header.end - 1) == 0);
    undo_log_close(&written);
    assert(undo_log_load(&loaded, &area, written.name, &failure) == UNUSABLE);
    assert(strcmp(failure.message, "it is damaged") == 0);
    undo_log_close(&loaded);
    assert(faccessat(area.logs, written.name, F_OK, 0) == 0);
}

static void test_the_saved_bytes_are_bounded(void) {
    struct undo_log undo_log;
    undo_log_init(&undo_log, &area, 42, "/bin/program");
    assert(undo_log_has_room(&undo_log, 1 << 20));
    assert(!undo_log_has_room(&undo_log, 64 << 20));
    assert(!undo_log_has_room(&undo_log, UINT64_MAX));
}

int main(void) {
    area.logs = open(".", O_RDONLY | O_DIRECTORY);
    test_a_loaded_log_has_only_the_changes_that_are_still_speculative();
    test_a_log_without_changes_is_removed();
    test_a_truncated_log_is_unusable_and_stays();
    test_the_saved_bytes_are_bounded();
}
