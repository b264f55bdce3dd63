/* Checks monitor/tracer/continuation.c on calls whose buffers lie in this process. */
#include <assert.h>
#include <sys/uio.h>

#include "base/common.h"
#include "core/abi_x86_64.h"
#include "tracer/continuation.h"

static void test_a_writev_goes_on_as_a_write_of_the_first_unfinished_buffer(void) {
    char first[4], second[8];
    const struct iovec vector[] = {{.iov_base = first, .iov_len = sizeof first},
                                   {.iov_base = second, .iov_len = sizeof second}};
    const struct asc_call original = {.number = ASC_NR_writev,
                                      .arguments = {1, (uint64_t)vector, 2}};
    struct asc_call call = original;
    assert(rest_of_transfer(getpid(), &call, 6) && call.number == ASC_NR_write);
    assert(call.arguments[1] == (uint64_t)(second + 2) && call.arguments[2] == 6);
    call = original;
    assert(!rest_of_transfer(getpid(), &call, 12));
}

static void test_a_short_read_is_complete(void) {
    struct asc_call call = {.number = ASC_NR_read, .arguments = {0, 0x1000, 100}};
    assert(!rest_of_transfer(getpid(), &call, 10));
}

static void test_a_wait_keeps_its_deadline(void) {
    struct asc_call call = {.number = ASC_NR_epoll_wait, .arguments = {[3] = (uint64_t)-1}};
    assert(deadline_of(getpid(), &call) == 0);

    int64_t result = -1;
    call.arguments[3] = INT32_MAX;
    uint64_t in_an_hour = monotonic_nanoseconds() + 3600 * 1000000000ull;
    assert(rest_of_wait(&call, in_an_hour, &result) && call.arguments[3] <= 3600 * 1000);
    assert(!rest_of_wait(&call, 1, &result) && result == 0);
}

int main(void) {
    test_a_writev_goes_on_as_a_write_of_the_first_unfinished_buffer();
    test_a_short_read_is_complete();
    test_a_wait_keeps_its_deadline();
}
