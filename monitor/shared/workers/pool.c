#include "pool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/message.h"
#include "workers.h"

#define SECOND 1000000000ull
#define GRACE_SECONDS 5

static struct pool *pools;

static void give_up_on(struct pool *pool, const char *finding) {
    pool->last_words = (struct verdict){.answer = BROKEN};
    snprintf(pool->last_words.finding, sizeof pool->last_words.finding, "%s", finding);
}

/* False if there is nothing to read yet. */
static bool hear(struct pool *pool, struct verdict *verdict, int flags) {
    ssize_t size = recv(pool->channel, verdict, sizeof *verdict, flags);
    if (size < 0 && errno == EAGAIN) {
        if (!pool->pending || monotonic_nanoseconds() < pool->deadline)
            return false;
        kill(pool->process, SIGKILL);
        give_up_on(pool, "the workers' process has stopped answering");
    } else if (size != sizeof *verdict) {
        give_up_on(pool, "the workers' process has died");
    } else if (verdict->finding[FINDING_SIZE - 1] = '\0', verdict->answer == BROKEN) {
        pool->last_words = *verdict;
    }
    if (pool_is_broken(pool)) {
        *verdict = pool->last_words;
        close_descriptor(&pool->channel);
        pool->pending = 0;
    }
    return true;
}

static bool spawn(struct pool *pool, const struct sealed *sealed, int traces) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    /* Otherwise a program that is PID 1 would be left with the checks' processes. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if ((pool->process = fork()) == 0)
        workers_serve(sealed, ends[1], traces);
    close(ends[1]);
    pool->channel = ends[0];
    return pool->process > 0 && fcntl(pool->channel, F_SETOWN, getpid()) == 0 &&
           fcntl(pool->channel, F_SETFL, O_ASYNC) == 0;
}

struct pool *pool_start(const struct sealed *sealed, int traces, struct failure *failure) {
    const struct asc_table *table = &sealed->table;
    struct pool *pool = allocate(sizeof *pool);
    *pool = (struct pool){.channel = -1, .patience = GRACE_SECONDS * SECOND, .next = pools};
    pools = pool;
    for (uint32_t i = 0; i < table->header->check_count; i++)
        pool->patience += table->checks[i].timeout * SECOND;

    struct verdict greeting;
    if (!spawn(pool, sealed, traces))
        fail(failure, "can't start the workers: %m; raise `ulimit -u` or TasksMax");
    else if (hear(pool, &greeting, 0), pool_is_broken(pool))
        fail(failure, "the check at %s can't start: %s; mend that, or change the meta-policy",
             table->strings + table->checks[greeting.check % table->header->check_count].source,
             greeting.finding);
    else
        return pool;
    pool_free(pool);
    return NULL;
}

/* Its process ends when it finds the channel closed, and takes the checks with it. */
void pool_free(struct pool *pool) {
    if (!pool)
        return;
    struct pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
    close_descriptor(&pool->channel);
    free(pool);
}

void pool_submit(struct pool *pool, const struct job *job, int file) {
    if (pool_is_broken(pool))
        return;
    if (pool->pending++ == 0)
        pool->deadline = monotonic_nanoseconds() + pool->patience;
    size_t size = offsetof(struct job, path) + strlen(job->path) + 1;
    if (!message_send(pool->channel, job, size, file, 0))
        shutdown(pool->channel, SHUT_RDWR);
}

bool pools_collect(struct verdict *verdict) {
    for (struct pool *pool = pools; pool; pool = pool->next)
        if (!pool_is_broken(pool) && hear(pool, verdict, MSG_DONTWAIT)) {
            pool->pending -= pool->pending > 0;
            pool->deadline = monotonic_nanoseconds() + pool->patience;
            return true;
        }
    return false;
}

bool pools_owe_verdicts(void) {
    for (const struct pool *pool = pools; pool; pool = pool->next)
        if (pool->pending)
            return true;
    return false;
}
