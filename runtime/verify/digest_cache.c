/* Opens the cache for writing only after a miss, which is rare. */
#include "digest_cache.h"

#include <linux/fcntl.h>
#include <linux/resource.h>
#include <linux/time.h>

#include "support/ancestors.h"

static struct {
    unsigned depth;
    long fd; /* This is negative if the cache can't be used, and every lookup then misses. */
} cache;

void open_cache(void) {
    struct stat status;
    if (cache.depth == 0)
        cache.fd = open_in_store(ASC_CACHE_NAME, O_RDONLY, &status);
    cache.depth++;
}

void close_cache(void) {
    if (--cache.depth == 0 && cache.fd >= 0)
        SYSCALL(close, cache.fd);
}

bool give_up_cache(void) {
    bool is_open = cache.depth > 0 && cache.fd >= 0;
    if (is_open)
        SYSCALL(close, cache.fd);
    cache.fd = -1;
    return is_open;
}

static struct asc_bucket bucket_for(struct asc_token token) {
    struct asc_bucket bucket = {0};
    if (cache.fd >= 0)
        SYSCALL(pread64, cache.fd, &bucket, sizeof bucket, asc_bucket_offset(token));
    return bucket;
}

bool cache_holds(struct asc_token token) {
    const struct asc_bucket bucket = bucket_for(token);
    return asc_bucket_holds(&bucket, token);
}

bool has_settled(const struct asc_file_version *file) {
    struct asc_time now = {0};
    SYSCALL(clock_gettime, CLOCK_REALTIME_COARSE, &now);
    return asc_has_settled(file, now);
}

void cache_add(struct asc_token token) {
    /* Whoever may write the cache can vouch for any file, so no rule allows that. */
    if (are_files_ruled())
        return;
    const struct asc_bucket bucket = bucket_for(token);
    uint64_t offset = asc_token_offset(&bucket, token);
    /* A write beyond `ulimit -f` would kill the program with SIGXFSZ. */
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_FSIZE, &limit);
    if (asc_bucket_holds(&bucket, token) || offset + sizeof token > limit.rlim_cur)
        return;
    struct stat status;
    long fd = open_in_store(ASC_CACHE_NAME, O_WRONLY | O_CREAT, &status);
    if (fd >= 0) {
        SYSCALL(pwrite64, fd, &token, sizeof token, offset);
        SYSCALL(close, fd);
    }
}
