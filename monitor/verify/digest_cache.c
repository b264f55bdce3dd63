/*
 * The digest cache is a file of fixed size that holds tokens, each a hash of "this version of this
 * inode has this digest". A torn or lost write can only cause a miss, so nothing is locked.
 */
#include <sodium.h>
#include <string.h>
#include <time.h>

#include "store.h"

#define BUCKETS 1024
#define WAYS 8

struct token {
    uint8_t bytes[16];
};

struct bucket {
    uint64_t offset;
    struct token tokens[WAYS];
};

static struct token token_for(const struct elf_file *elf, const uint8_t digest[ASC_DIGEST_SIZE]) {
    const struct stat *status = &elf->status;
    const uint64_t version[] = {status->st_dev,
                                status->st_ino,
                                (uint64_t)status->st_size,
                                (uint64_t)status->st_mtim.tv_sec,
                                (uint64_t)status->st_mtim.tv_nsec,
                                (uint64_t)status->st_ctim.tv_sec,
                                (uint64_t)status->st_ctim.tv_nsec,
                                elf->table_size};
    struct token token;
    crypto_generichash(token.bytes, sizeof token.bytes, (const uint8_t *)version, sizeof version,
                       digest, ASC_DIGEST_SIZE);
    return token;
}

static struct bucket read_bucket(const struct store *store, const struct token *token) {
    struct bucket bucket = {0};
    bucket.offset = (token->bytes[0] + 256u * token->bytes[1]) % BUCKETS * sizeof bucket.tokens;
    /* The read is short at the end of the file, where the tokens stay zero. */
    (void)!pread(store->digests, bucket.tokens, sizeof bucket.tokens, (off_t)bucket.offset);
    return bucket;
}

static size_t way_of(const struct bucket *bucket, const struct token *token) {
    size_t way = 0;
    while (way < WAYS && memcmp(&bucket->tokens[way], token, sizeof *token) != 0)
        way++;
    return way;
}

bool store_remembers(const struct store *store, const struct elf_file *elf,
                     const uint8_t digest[ASC_DIGEST_SIZE]) {
    struct token token = token_for(elf, digest);
    struct bucket bucket = read_bucket(store, &token);
    return way_of(&bucket, &token) < WAYS;
}

/* A file that changed within the clock's last tick could change again and keep its timestamps. */
static bool has_settled(const struct stat *status) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (status->st_ctim.tv_nsec == 0) /* The file system counts in seconds, or in twos. */
        return now.tv_sec > status->st_ctim.tv_sec + 2;
    return now.tv_sec > status->st_ctim.tv_sec ||
           (now.tv_sec == status->st_ctim.tv_sec && now.tv_nsec > status->st_ctim.tv_nsec);
}

bool store_hash(const struct store *store, const struct elf_file *elf,
                uint8_t digest[ASC_DIGEST_SIZE]) {
    bool settled = has_settled(&elf->status);
    if (!elf_digest(elf, digest))
        return false;
    struct token token = token_for(elf, digest);
    struct bucket bucket = read_bucket(store, &token);
    if (settled && way_of(&bucket, &token) == WAYS) {
        size_t way = way_of(&bucket, &(struct token){0});
        way = way < WAYS ? way : token.bytes[2] % WAYS;
        /* This fails for a user who can only read the store, who then hashes again next time. */
        (void)!pwrite(store->digests, &token, sizeof token,
                      (off_t)(bucket.offset + way * sizeof token));
    }
    return true;
}

bool store_file_matches(const struct store *store, const struct elf_file *elf,
                        const uint8_t digest[ASC_DIGEST_SIZE]) {
    uint8_t actual[ASC_DIGEST_SIZE];
    return store_remembers(store, elf, digest) ||
           (store_hash(store, elf, actual) && asc_equal(actual, digest, sizeof actual));
}
