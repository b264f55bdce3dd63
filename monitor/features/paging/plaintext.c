/* Adds decrypted pages to the program's memory file, locks them, and evicts them. */
#include "plaintext.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/userfault.h"

static uint8_t *place_of(const struct plaintext *plain, uint64_t address) {
    return plain->view + (address - plain->source.start);
}

/* The total includes two pages for `struct secrets`. */
static uint64_t bytes_to_lock(const struct ciphertext *text) {
    uint64_t slots = text->record.slot_count * (uint64_t)ASC_PAGE_SIZE, staying = 0, paged = 0;
    FOR_EACH_RUN (run, text) {
        if (slots && run->kind == ASC_RUN_CODE)
            paged += run->size;
        else
            staying += run->size;
    }
    return 2 * ASC_PAGE_SIZE + staying + (paged < slots ? paged : slots);
}

static bool fail_to_lock(const struct plaintext *plain, struct failure *failure) {
    return fail(failure,
                "can't lock the decrypted pages in memory: %m; raise `ulimit -l` or LimitMEMLOCK "
                "to %lu KiB for the first hardened program of the tree, or install this one with "
                "few --resident-pages",
                bytes_to_lock(&plain->source) / 1024);
}

bool plaintext_lock_secrets(struct plaintext *plain, struct failure *failure) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0)
        setrlimit(RLIMIT_MEMLOCK,
                  &(struct rlimit){.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max});
    plain->secrets = mmap(NULL, sizeof *plain->secrets, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return (plain->secrets != MAP_FAILED && mlock(plain->secrets, sizeof *plain->secrets) == 0) ||
           fail_to_lock(plain, failure);
}

static bool map_view(struct plaintext *plain, struct failure *failure) {
    size_t size = plain->source.size;
    /*
     * F_GET_SEALS works only on memory files. The file must be unlinked and empty, so that nobody
     * has prepared it.
     */
    struct stat status;
    if (fcntl(plain->file, F_GET_SEALS) < 0 || fstat(plain->file, &status) < 0 || status.st_nlink ||
        status.st_size)
        return fail(failure, "the program offers no memory file for its pages; " REINSTALL);
    if (ftruncate(plain->file, (off_t)size) < 0 ||
        (plain->view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, plain->file, 0)) ==
            MAP_FAILED)
        return fail(
            failure,
            "can't make room for the decrypted pages: %m; raise `ulimit -f` and `ulimit -v` "
            "to allow %zu KiB",
            size / 1024);
    madvise(plain->view, size, MADV_DONTDUMP);
    return true;
}

static bool fill_all(struct plaintext *plain, struct failure *failure) {
    FOR_EACH_RUN (run, &plain->source) {
        if (mlock(place_of(plain, run->address), run->size) < 0)
            return fail_to_lock(plain, failure);
        for (uint64_t at = run->address; at < run->address + run->size; at += ASC_PAGE_SIZE)
            if (!ciphertext_decrypt(&plain->source, plain->secrets->key, at, place_of(plain, at),
                                    failure))
                return false;
    }
    sodium_memzero(plain->secrets, sizeof *plain->secrets);
    return true;
}

/* Tests the limit on locked memory now, so that mlock doesn't fail while the program is working. */
static bool reserve_locks(struct plaintext *plain, struct failure *failure) {
    size_t needed = bytes_to_lock(&plain->source) - 2 * ASC_PAGE_SIZE;
    plain->locks_one_by_one = mlock2(plain->view, plain->source.size, MLOCK_ONFAULT) < 0;
    return !plain->locks_one_by_one ||
           (mlock2(plain->view, needed, MLOCK_ONFAULT) == 0 && munlock(plain->view, needed) == 0) ||
           fail_to_lock(plain, failure);
}

static bool fill_for_paging(struct plaintext *plain, struct failure *failure) {
    /* A plain write may get a huge page, whose other parts would then be present as zeros. */
    madvise(plain->view, plain->source.size, MADV_NOHUGEPAGE);
    plain->copier = userfault_create();
    if (plain->copier < 0 || !userfault_enable(plain->copier) ||
        !userfault_register(plain->copier, (uintptr_t)plain->view, plain->source.size))
        return fail(failure, USERFAULT_REFUSED);
    if (!reserve_locks(plain, failure))
        return false;
    FOR_EACH_RUN (run, &plain->source)
        for (uint64_t at = run->address; at < run->address + run->size; at += ASC_PAGE_SIZE)
            if (run->kind != ASC_RUN_CODE && !plaintext_add(plain, at, failure))
                return false;
    return true;
}

bool plaintext_fill(struct plaintext *plain, struct failure *failure) {
    if (!map_view(plain, failure))
        return false;
    return plain->source.record.slot_count ? fill_for_paging(plain, failure)
                                           : fill_all(plain, failure);
}

bool plaintext_add(struct plaintext *plain, uint64_t address, struct failure *failure) {
    uint8_t *page = plain->secrets->page, *place = place_of(plain, address);
    if (plain->locks_one_by_one && mlock2(place, ASC_PAGE_SIZE, MLOCK_ONFAULT) < 0)
        return fail_to_lock(plain, failure);
    bool is_added =
        ciphertext_decrypt(&plain->source, plain->secrets->key, address, page, failure) &&
        (userfault_copy(plain->copier, place, page) ||
         fail(failure, "can't add a decrypted page: %m; free some memory"));
    sodium_memzero(page, ASC_PAGE_SIZE);
    return is_added;
}

bool plaintext_remove(struct plaintext *plain, uint64_t address, uint64_t size,
                      struct failure *failure) {
    if (fallocate(plain->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)(address - plain->source.start), (off_t)size) < 0)
        return fail(failure, "can't evict a decrypted page: %m; allow the fallocate call");
    if (plain->locks_one_by_one)
        munlock(place_of(plain, address), size);
    return true;
}
