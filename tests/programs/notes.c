/* Prints each of its own notes as the loader shows them. With an argument, it then dumps core. */
#include <link.h>

asm(".pushsection .note.resource, \"a\", @note; .balign 4; .long 4, 8, 1;"
    ".asciz \"res\"; .globl resource; .hidden resource; resource: .asciz \"payload\"; .popsection");

#ifdef DISTANCE
/* As a crash reporter does it, this note leads to a variable. */
__attribute__((used)) static char settings[] = "settings";
asm(".pushsection .note.distance, \"a\", @note; .balign 4; .long 4, 4, 1;"
    ".asciz \"far\"; .long settings - .; .popsection");
#endif

/* These offsets into a table of methods equal the addresses of the notes, but don't name them. */
asm(".text; .irp offset, 0x240, 0x280, 0x2c0, 0x300, 0x340; call *\\offset(%rdi); .endr");

static int print_notes(struct dl_phdr_info *self, size_t size, void *unused) {
    for (const Elf64_Phdr *part = self->dlpi_phdr; part < self->dlpi_phdr + self->dlpi_phnum;
         part++) {
        const char *at = (char *)(self->dlpi_addr + part->p_vaddr), *end = at + part->p_memsz;
        while (part->p_type == PT_NOTE && at < end) {
            const Elf64_Nhdr *note = (const Elf64_Nhdr *)at;
            const char *owner = (const char *)(note + 1);
            const char *content = owner + (note->n_namesz + 3) / 4 * 4;
            printf("%s %u ", owner, note->n_type);
            for (unsigned i = 0; i < note->n_descsz; i++)
                printf("%02x", (unsigned char)content[i]);
            puts(strcmp(owner, "far") == 0 ? content + *(const int *)content : "");
            at = content + (note->n_descsz + 3) / 4 * 4;
        }
    }
    return 1;
}

int main(int count, char **arguments) {
    dl_iterate_phdr(print_notes, NULL);
#ifdef BY_NAME
    extern const char resource[] __attribute__((visibility("hidden")));
    puts(resource);
#endif
    if (count > 1)
        __builtin_trap();
}
