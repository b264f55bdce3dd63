/* Reads an ELF file's program headers, and computes the digest of its loadable content. */
#include "elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

bool elf_open(struct elf_file *elf, int dirfd, const char *path) {
    elf->table_size = 0;
    elf->fd = open_regular(dirfd, path, O_RDONLY, &elf->status);
    if (elf->fd < 0)
        return false;
    Elf64_Ehdr *header = &elf->header;
    if (read_exactly(elf->fd, header, sizeof *header, 0) &&
        memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
        header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phnum <= MAX_SEGMENTS &&
        read_exactly(elf->fd, elf->segments, header->e_phnum * sizeof(Elf64_Phdr),
                     header->e_phoff) &&
        elf_last_load(elf))
        return true;
    elf_close(elf);
    errno = ENOEXEC;
    return false;
}

bool elf_reopen(struct elf_file *elf, int handle) {
    elf->fd = -1;
    if (fstat(handle, &elf->status) < 0)
        return false;
    errno = ENOEXEC;
    return S_ISREG(elf->status.st_mode) &&
           elf_open(elf, AT_FDCWD, proc_fd_path(PROC_SELF, handle).path);
}

void elf_close(struct elf_file *elf) {
    close_descriptor(&elf->fd);
}

const Elf64_Phdr *elf_last_load(const struct elf_file *elf) {
    for (size_t i = elf->header.e_phnum; i-- > 0;)
        if (elf->segments[i].p_type == PT_LOAD)
            return &elf->segments[i];
    return NULL;
}

bool elf_find_bias(const struct elf_file *elf, uint64_t offset, uint64_t address, uint64_t *bias) {
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            offset >= segment->p_offset - segment->p_offset % ASC_PAGE_SIZE &&
            offset < segment->p_offset + segment->p_filesz) {
            *bias = address - offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static const Elf64_Phdr *load_holding(const struct elf_file *elf, uint64_t offset, uint64_t size) {
    for (const Elf64_Phdr *load = elf->segments; load < elf->segments + elf->header.e_phnum; load++)
        if (load->p_type == PT_LOAD && offset >= load->p_offset && size <= load->p_filesz &&
            offset - load->p_offset <= load->p_filesz - size)
            return load;
    return NULL;
}

bool elf_headers_are_loaded(const struct elf_file *elf) {
    const Elf64_Ehdr *header = &elf->header;
    for (const Elf64_Phdr *part = elf->segments; part < elf->segments + header->e_phnum; part++) {
        const Elf64_Phdr *load = load_holding(elf, part->p_offset, part->p_filesz);
        if (part->p_type == PT_INTERP &&
            !(load && part->p_vaddr - part->p_offset == load->p_vaddr - load->p_offset))
            return false;
    }
    return load_holding(elf, 0, sizeof *header) &&
           load_holding(elf, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
}

struct chunk {
    uint64_t offset;
    size_t size;
    uint8_t bytes[16384];
};

static void blank(struct chunk *chunk, uint64_t offset, size_t size) {
    for (uint64_t at = offset - chunk->offset; size > 0; at++, size--)
        if (at < chunk->size)
            chunk->bytes[at] = 0;
}

/* Zeroes the section table's fields and the segments' file offsets, which `strip` changes. */
static void blank_file_layout(const struct elf_file *elf, struct chunk *chunk) {
    blank(chunk, offsetof(Elf64_Ehdr, e_shoff), sizeof(Elf64_Off));
    blank(chunk, offsetof(Elf64_Ehdr, e_shentsize), 3 * sizeof(Elf64_Half));
    for (size_t i = 0; i < elf->header.e_phnum; i++)
        blank(chunk, elf->header.e_phoff + i * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_offset),
              sizeof(Elf64_Off));
}

bool elf_digest(const struct elf_file *elf, uint8_t digest[ASC_DIGEST_SIZE]) {
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, ASC_DIGEST_SIZE);
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        uint64_t size = segment->p_filesz - (segment == elf_last_load(elf) ? elf->table_size : 0);
        const uint64_t shape[] = {segment->p_vaddr, segment->p_flags, size};
        crypto_generichash_update(&state, (const uint8_t *)shape, sizeof shape);

        struct chunk chunk;
        for (chunk.offset = segment->p_offset; size > 0; chunk.offset += chunk.size) {
            chunk.size = size < sizeof chunk.bytes ? size : sizeof chunk.bytes;
            size -= chunk.size;
            if (!read_exactly(elf->fd, chunk.bytes, chunk.size, chunk.offset))
                return false;
            blank_file_layout(elf, &chunk);
            crypto_generichash_update(&state, chunk.bytes, chunk.size);
        }
    }
    return crypto_generichash_final(&state, digest, ASC_DIGEST_SIZE) == 0;
}
