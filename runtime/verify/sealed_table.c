/* Checks the program's table against the store's public key, and its file against that table. */
#include "verify.h"

#include <linux/fcntl.h>
#include <linux/mman.h>

#include "crypto/blake2b.h"
#include "crypto/ed25519.h"
#include "digests.h"
#include "own_program.h"
#include "seal/hardened_file.h"

#define ALTERED "the program has been altered since it was hardened; " REINSTALL
#define BAD_LATER_SEAL "the program's seal in the store can't be used; " RESEAL

/*
 * `asc ps` finds a process's policy by searching the runtime's variables for `table_hash`, and for
 * `later_seal` with its size right behind it.
 */
static struct {
    enum { UNCHECKED, PASSED, FAILED } state;
    struct asc_table table;
    uint8_t table_hash[ASC_DIGEST_SIZE];
    const void *later_seal; /* This is mapped, or NULL. */
    size_t later_seal_size;
    bool is_loaded;
    char later_name[ASC_LATER_SEAL_NAME_SIZE];
} seal;

static bool use_table(const void *bytes, size_t size) {
    if (asc_table_parse(&seal.table, bytes, size))
        return false;
    asc_hash_table(seal.table_hash, asc_blake2b, &seal.table);
    return true;
}

/* The seal is copied, so that nothing can change it after the check. */
static bool load_later_seal(long fd, size_t size) {
    if (size > ASC_MAX_TABLE_SIZE)
        return false;
    long copy = SYSCALL(mmap, NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1);
    if (copy < 0)
        return false;
    seal.later_seal = (const void *)copy;
    seal.later_seal_size = size;
    return read_exactly(fd, (void *)copy, size, 0) &&
           SYSCALL(mprotect, copy, size, PROT_READ) == 0 && use_table(seal.later_seal, size);
}

/* Returns a descriptor, or minus errno. -ENOENT means that the store has no later seal. */
static long open_later_seal(struct stat *status) {
    char path[STORE_FILE_PATH_SIZE];
    long result = SYSCALL(lstat, path_in_store(path, ASC_SEALS_NAME), status);
    if (result < 0 || !is_trusted(status))
        return result < 0 ? result : -EPERM;
    return open_in_store(seal.later_name, O_RDONLY, status);
}

static bool load_table(void) {
    if (!use_table(own_table(), preamble.table_size))
        return step_aside(ALTERED);
    asc_name_later_seal(seal.later_name, seal.table_hash);
    struct stat status;
    long fd = open_later_seal(&status);
    if (fd < 0)
        return fd == -ENOENT || step_aside(BAD_LATER_SEAL);
    bool is_loaded = load_later_seal(fd, (size_t)status.st_size);
    SYSCALL(close, fd);
    return is_loaded || step_aside(BAD_LATER_SEAL);
}

static bool read_key(const char *name, uint8_t key[ASC_KEY_SIZE]) {
    struct stat status;
    long fd = open_in_store(name, O_RDONLY, &status);
    if (fd < 0)
        return false;
    bool is_read = read_exactly(fd, key, ASC_KEY_SIZE, 0);
    SYSCALL(close, fd);
    return is_read;
}

static bool is_signed_with(const uint8_t key[ASC_KEY_SIZE]) {
    const struct asc_table *table = &seal.table;
    const struct asc_token token = asc_signature_token(asc_blake2b, seal.table_hash, key);
    if (cache_holds(token))
        return true;
    if (!asc_ed25519_verify(table->seal->signature, table->header, table->sealed_size, key))
        return false;
    cache_add(token);
    return true;
}

/* If a rotation ends between the reads of the seal and of the keys, the verifier tries again. */
static bool check_signature(void) {
    if (asc_is_unsealed(seal.table.header))
        return step_aside("the program has not been sealed on this host; " RESEAL);
    uint8_t key[ASC_KEY_SIZE];
    if (!read_key("key.pub", key))
        return step_aside("the store's key.pub can't be used; restore it, or run `asc refresh`");
    return is_signed_with(key) || (read_key(ASC_RETIRING_KEY_NAME, key) && is_signed_with(key)) ||
           step_aside("the seal doesn't match the store's key.pub; " RESEAL);
}

/* `program` has been closed meanwhile, to free its descriptor. */
static bool check_program(struct elf_file *program) {
    const uint8_t *digest = seal.table.objects[0].digest;
    if (is_known_to_match(&program->version, digest))
        return true;
    if (!open_own_program(program))
        return false;
    bool matches = file_matches(program, digest);
    SYSCALL(close, program->fd);
    return matches || step_aside(ALTERED);
}

static bool check_seal(void) {
    if (!is_store_trusted() || preamble.version != ASC_FORMAT_VERSION ||
        !asc_equal(preamble.magic, ASC_PREAMBLE_MAGIC, sizeof preamble.magic))
        return step_aside(ALTERED);
    struct elf_file program;
    if (!open_own_program(&program))
        return false;
    SYSCALL(close, program.fd);
    open_cache();
    seal.is_loaded = load_table();
    bool has_passed = seal.is_loaded && check_signature() && check_program(&program);
    close_cache();
    return has_passed;
}

const struct asc_table *sealed_table(void) {
    if (seal.state == UNCHECKED)
        seal.state = check_seal() ? PASSED : FAILED;
    return seal.state == PASSED ? &seal.table : NULL;
}

const struct asc_table *loaded_table(void) {
    return seal.is_loaded ? &seal.table : NULL;
}

bool read_current_header(struct asc_header *header) {
    *header = *own_header();
    long fd = open_later_seal(&(struct stat){0});
    if (fd < 0)
        return fd == -ENOENT;
    bool is_read = read_exactly(fd, header, sizeof *header, sizeof(struct asc_seal));
    SYSCALL(close, fd);
    return is_read;
}

bool has_later_seal(const struct asc_table *own) {
    char path[STORE_FILE_PATH_SIZE], name[ASC_LATER_SEAL_NAME_SIZE];
    uint8_t hash[ASC_DIGEST_SIZE];
    asc_hash_table(hash, asc_blake2b, own);
    asc_name_later_seal(name, hash);
    return SYSCALL(lstat, path_in_store(path, name), &(struct stat){0}) != -ENOENT;
}
