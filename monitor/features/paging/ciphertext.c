/* Reads a program's list of encrypted pages, and decrypts single pages. */
#include "ciphertext.h"

#include <sodium.h>

#define ADDRESS_LIMIT (1ull << 47)

/* Reads `count` records that end at the offset `*end`, and moves `*end` to their start. */
static void *read_before(int file, uint64_t *end, uint64_t count, size_t size) {
    if (count == 0 || count * size > *end)
        return NULL;
    void *records = resize(NULL, count, size);
    *end -= count * size;
    if (read_exactly(file, records, count * size, *end))
        return records;
    free(records);
    return NULL;
}

/* Returns false unless the runs are aligned, ascending and within user space. */
static bool find_bounds(struct ciphertext *text) {
    uint64_t end = text->start = text->runs->address;
    FOR_EACH_RUN (run, text) {
        if (run->address < end || (run->address | run->size) >= ADDRESS_LIMIT ||
            (run->address | run->size) % ASC_PAGE_SIZE)
            return false;
        end = run->address + run->size;
    }
    text->size = end - text->start;
    return true;
}

bool ciphertext_load(struct ciphertext *text, struct failure *failure) {
    const Elf64_Phdr *segment = elf_last_load(&text->program);
    struct asc_encryption *record = &text->record;
    uint64_t end =
        segment->p_offset + segment->p_filesz - text->program.table_size - sizeof *record;
    int file = text->program.fd;
    return (read_exactly(file, record, sizeof *record, end) &&
            (!record->slot_count || record->slot_count >= ASC_MIN_RESIDENT_PAGES) &&
            (text->runs = read_before(file, &end, record->run_count, sizeof *text->runs)) &&
            (text->pieces = read_before(file, &end, record->piece_count, sizeof *text->pieces)) &&
            find_bounds(text)) ||
           fail(failure, "the program's list of encrypted pages is damaged; " REINSTALL);
}

static bool read_page(const struct elf_file *program, uint64_t address, uint8_t *page) {
    for (const Elf64_Phdr *load = program->segments; load < elf_last_load(program); load++)
        if (load->p_type == PT_LOAD && address + ASC_PAGE_SIZE > load->p_vaddr &&
            address < load->p_vaddr + load->p_filesz)
            return read_exactly(program->fd, page, ASC_PAGE_SIZE,
                                address - load->p_vaddr + load->p_offset);
    return false;
}

static const struct asc_piece *first_piece_from(const struct ciphertext *text, uint64_t address) {
    size_t low = 0, high = text->record.piece_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (text->pieces[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return text->pieces + low;
}

/*
 * Each file has its own key, so a piece's address can be the nonce. That also binds the piece to
 * its place.
 */
static bool decrypt_piece(const struct asc_piece *piece, const uint8_t *key, uint8_t *page) {
    size_t offset = piece->address % ASC_PAGE_SIZE;
    uint8_t nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES] = {0};
    memcpy(nonce, &piece->address, sizeof piece->address);
    return piece->size <= ASC_PAGE_SIZE - offset &&
           crypto_aead_chacha20poly1305_ietf_decrypt_detached(page + offset, NULL, page + offset,
                                                              piece->size, piece->tag, NULL, 0,
                                                              nonce, key) == 0;
}

bool ciphertext_decrypt(const struct ciphertext *text, const uint8_t key[ASC_KEY_SIZE],
                        uint64_t address, uint8_t page[ASC_PAGE_SIZE], struct failure *failure) {
    const struct asc_piece *end = first_piece_from(text, address + ASC_PAGE_SIZE);
    bool is_authentic = read_page(&text->program, address, page);
    for (const struct asc_piece *at = first_piece_from(text, address); is_authentic && at < end;
         at++)
        is_authentic = decrypt_piece(at, key, page);
    return is_authentic ||
           fail(failure,
                "the program's page at %#lx has been altered since it was encrypted; " REINSTALL,
                address);
}
