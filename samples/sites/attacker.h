/* Stands in for the information leak that tells an attacker where a library's function is. */
#pragma once

#include <link.h>
#include <string.h>

/* Reads the symbol tables from memory, so that no import and no dlsym gives the name away. */
static inline void *leak_function(const char *name) {
    for (struct link_map *object = _r_debug.r_map->l_next; object; object = object->l_next) {
        const Elf64_Sym *symbols = NULL;
        const char *names = NULL;
        for (const Elf64_Dyn *entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == DT_SYMTAB)
                symbols = (const Elf64_Sym *)entry->d_un.d_ptr;
            if (entry->d_tag == DT_STRTAB)
                names = (const char *)entry->d_un.d_ptr;
        }
        /* The vDSO, which has no path, is skipped because its entries aren't relocated. */
        if (!strchr(object->l_name, '/'))
            continue;
        /* Linkers put the names right after the symbols. */
        for (const Elf64_Sym *symbol = symbols; (const char *)(symbol + 1) <= names; symbol++)
            if (symbol->st_shndx != SHN_UNDEF && strcmp(names + symbol->st_name, name) == 0)
                return (void *)(object->l_addr + symbol->st_value);
    }
    return NULL;
}
