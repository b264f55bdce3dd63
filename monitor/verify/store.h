/* Gives access to a store's keys, its later seals and its cache of digests. */
#pragma once

#include <errno.h>
#include <sys/prctl.h>

#include "base/elf_file.h"
#include "core/table.h"
#include "seal/tokens.h"

struct store {
    char path[ASC_STORE_PATH_SIZE];
    int dirfd;
    struct asc_file_identity identity;
    int digests; /* This is the digest cache, or -1. */
    /* These are the ids of the program's user, of /proc's owner and of the store's owner. */
    uint32_t user, root, owner;
    bool is_rotating;
    uint8_t retiring_key[ASC_KEY_SIZE]; /* This public key is valid until the rotation has ended. */
};

/* `root` is the directory that `path` counts from, and `user` is who runs the program. */
bool store_open(struct store *store, int root, const char *path, uint32_t user,
                struct failure *failure);
void store_close(struct store *store);
/* Opens a regular file of the store by its path, which also works after store_close. */
int store_open_file(const struct store *store, const char *name, int flags, struct stat *status);

/* Opens the seal that was made to replace this table. ENOENT means that there is none. */
int store_open_later_seal(const struct store *store, const struct asc_table *table);

/* Has an ancestor given up the key? The kernel verifier would then log an attempt to open it. */
static inline bool store_key_is_withheld(void) {
    return prctl(ASC_STANDING, ASC_LACKS_KEY, 0, 0, 0) < 0 && errno == ASC_BOUND;
}

/* These two read the secret key, so they work only for its owner and for root. */
bool store_derive_key(const struct store *store, const char *label, uint8_t key[ASC_KEY_SIZE]);
bool store_read_recipient_key(const struct store *store, uint8_t key[ASC_KEY_SIZE]);
/* Explains, from errno, why the store's file `name` could not be read. */
bool store_fail_to_read(const struct store *store, const char *name, struct failure *failure);

bool signature_is_authentic(const struct asc_table *table, const uint8_t key[ASC_KEY_SIZE]);

/* A way to tell whether this store has sealed a table. tags.h has the other one. */
typedef bool seal_check(const struct store *store, const struct asc_table *table,
                        struct failure *failure);
/* The signature covers the whole table, and checking it takes only the public key. */
seal_check store_check_signature;
/* For a table that doesn't match the key in the file `name`: is a rotation still under way? */
bool store_check_retiring_key(const struct store *store, const struct asc_table *table,
                              const char *name, struct failure *failure);

/* Has the cache remember which key has signed the table, so that a start needn't check that. */
void store_note_signature(const struct store *store, const struct asc_table *table);

/*
 * Hashing libc takes longer than all the rest of a start, so digests are cached. store_remembers
 * only asks the cache, store_hash only fills it, and store_file_matches does both.
 */
bool store_remembers(const struct store *store, const struct elf_file *elf,
                     const uint8_t digest[ASC_DIGEST_SIZE]);
bool store_hash(const struct store *store, const struct elf_file *elf,
                uint8_t digest[ASC_DIGEST_SIZE]);
bool store_file_matches(const struct store *store, const struct elf_file *elf,
                        const uint8_t digest[ASC_DIGEST_SIZE]);
