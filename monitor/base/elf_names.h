/* Reads a library's soname, and the names of the libraries that the loader maps for it. */
#pragma once

#include "elf_file.h"

struct elf_names {
    char *soname; /* This may be NULL. */
    char **needed;
    size_t needed_count;
};

/* Names that can't be read are left out. */
struct elf_names elf_names_read(const struct elf_file *elf);
void elf_names_free(struct elf_names *names);
