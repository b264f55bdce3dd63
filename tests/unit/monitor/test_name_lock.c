/* Checks which calls monitor/features/rules/name_lock.c makes wait. */
#include <assert.h>

#include "features/rules/name_lock.h"

static struct group group;
static struct task task = {.group = &group};

static const struct request *request_for(uint32_t number, const char *path) {
    static struct request request = {.count = 1};
    request.operation = asc_operation_of(number);
    strcpy(request.operands[0].destination.name, path);
    return &request;
}

static void test_a_rename_waits_for_running_calls_and_later_calls_wait_for_it(void) {
    struct pending_call first = {0}, second = {0}, mover = {0};
    name_lock_acquire(&first, request_for(ASC_NR_unlink, "/a"), true);
    assert(name_lock_may_resolve(&task));
    name_lock_acquire(&second, request_for(ASC_NR_unlink, "/b"), true);

    assert(!name_lock_may_move(&mover, request_for(ASC_NR_rename, "/c")));
    assert(!name_lock_may_resolve(&task));
    name_lock_release(&first);
    assert(!name_lock_may_move(&mover, request_for(ASC_NR_rename, "/c")));
    name_lock_release(&second);

    /* Each new attempt at a call starts by giving up its place in the queue. */
    name_lock_release(&mover);
    assert(name_lock_may_move(&mover, request_for(ASC_NR_rename, "/c")));
    name_lock_acquire(&mover, request_for(ASC_NR_rename, "/c"), true);
    assert(!name_lock_may_resolve(&task));
    name_lock_release(&mover);
    assert(name_lock_may_resolve(&task));
}

static void test_a_connect_delays_only_renames_on_its_own_path(void) {
    struct pending_call connecting = {0}, mover = {0};
    name_lock_acquire(&connecting, request_for(ASC_NR_connect, "/run/app/socket"), true);
    assert(name_lock_may_move(&mover, request_for(ASC_NR_rename, "/run/apple")));
    assert(!name_lock_may_move(&mover, request_for(ASC_NR_rename, "/run/app")));
    assert(name_lock_may_resolve(&task));
    name_lock_release(&connecting);
    assert(name_lock_may_move(&mover, request_for(ASC_NR_rename, "/run/app")));
}

int main(void) {
    test_a_rename_waits_for_running_calls_and_later_calls_wait_for_it();
    test_a_connect_delays_only_renames_on_its_own_path();
}
