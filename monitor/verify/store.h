/* The store: its keys, and its memory of files that have been hashed before. */
#pragma once

#include "base/elf_file.h"
#include "core/table.h"

struct store {
    char path[ASC_STORE_PATH_SIZE];
    int folder;
    struct asc_file_identity identity;
    int digests; /* the cache, or -1 */
    uint32_t user, root, owner;
    bool is_rotating;
    uint8_t retiring_key[ASC_KEY_SIZE]; /* public, and good until the rotation has ended */
};

/* `root` is the folder that `path` counts from, and `user` is who runs the program. */
bool store_open(struct store *store, int root, const char *path, uint32_t user,
                struct failure *failure);
void store_close(struct store *store);
/* A regular file of it, by its path, so also once it is closed. */
int store_open_file(const struct store *store, const char *name, int flags, struct stat *status);

/* The seal that was made to replace this table. ENOENT means that there is none. */
int store_open_later_seal(const struct store *store, const void *table, size_t size);

/* Only for the key's owner, or root. */
bool store_read_recipient_key(const struct store *store, uint8_t key[ASC_KEY_SIZE]);
bool store_read_mac_key(const struct store *store, uint8_t key[ASC_KEY_SIZE]);
/* Checks every tag if the key is readable, and the signature if it is not. */
bool store_check_seal(const struct store *store, const struct asc_table *table,
                      struct failure *failure);

/* Hashing libc takes longer than all the rest of a start, so known answers are remembered. */
bool store_remembers(const struct store *store, const struct elf_file *elf,
                     const uint8_t digest[ASC_DIGEST_SIZE]);
bool store_hash(const struct store *store, const struct elf_file *elf,
                uint8_t digest[ASC_DIGEST_SIZE]);
bool store_file_matches(const struct store *store, const struct elf_file *elf,
                        const uint8_t digest[ASC_DIGEST_SIZE]);
