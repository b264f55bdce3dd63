/* Checks that monitor/shared/workers/queue.c keeps its order and its bound as the ring wraps. */
#include <assert.h>

#include "shared/workers/queue.h"

int main(void) {
    struct job job;
    int put = 0, taken = 0;
    for (int round = 0; round < 3; round++) {
        while (queue_put(&(struct job){.number = (uint64_t)put}, 100 + put))
            put++;
        assert(put - taken == QUEUE_LENGTH);
        for (int left = round == 2 ? 0 : 5; put - taken > left; taken++)
            assert(queue_take(&job) == 100 + taken && job.number == (uint64_t)taken);
    }
    assert(queue_is_empty() && queue_take(&job) == -1);
}
