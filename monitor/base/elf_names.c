/* Reads DT_SONAME and the names of dependencies from a dynamic section. */
#include "elf_names.h"

#define MAX_DYNAMIC_ENTRIES 4096

/* Reads the entries before DT_NULL, and returns their number. */
static size_t read_dynamic(const struct elf_file *elf, Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES]) {
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        size_t limit = segment->p_filesz / sizeof *entries, count = 0;
        if (segment->p_type != PT_DYNAMIC || limit > MAX_DYNAMIC_ENTRIES ||
            !read_exactly(elf->fd, entries, limit * sizeof *entries, segment->p_offset))
            continue;
        while (count < limit && entries[count].d_tag != DT_NULL)
            count++;
        return count;
    }
    return 0;
}

static char *read_string(const struct elf_file *elf, uint64_t address) {
    for (size_t i = 0; i < elf->header.e_phnum; i++) {
        const Elf64_Phdr *load = &elf->segments[i];
        if (load->p_type != PT_LOAD || address - load->p_vaddr >= load->p_filesz)
            continue;
        char text[PATH_MAX];
        off_t offset = (off_t)(address - load->p_vaddr + load->p_offset);
        ssize_t size = pread(elf->fd, text, sizeof text, offset);
        return size > 0 && memchr(text, '\0', (size_t)size) ? copy_string(text) : NULL;
    }
    return NULL;
}

struct elf_names elf_names_read(const struct elf_file *elf) {
    SCOPED_MEMORY Elf64_Dyn *entries = resize(NULL, MAX_DYNAMIC_ENTRIES, sizeof *entries);
    size_t count = read_dynamic(elf, entries);
    uint64_t strings = 0;
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == DT_STRTAB)
            strings = entries[i].d_un.d_ptr;

    struct elf_names names = {.needed = resize(NULL, count, sizeof *names.needed)};
    for (size_t i = 0; i < count; i++) {
        Elf64_Sxword tag = entries[i].d_tag;
        uint64_t address = strings + entries[i].d_un.d_val;
        if (tag == DT_SONAME && !names.soname)
            names.soname = read_string(elf, address);
        if (tag == DT_NEEDED || tag == DT_FILTER || tag == DT_AUXILIARY) {
            char *name = read_string(elf, address);
            if (name)
                names.needed[names.needed_count++] = name;
        }
    }
    return names;
}

void elf_names_free(struct elf_names *names) {
    for (size_t i = 0; i < names->needed_count; i++)
        free(names->needed[i]);
    free(names->needed);
    free(names->soname);
}
