/* One flat image that runs at any page-aligned address, with no relocation and no variable. */
ENTRY(entry)
SECTIONS {
    .image 0 : {
        /* Filled in by the rewriter. */
        preamble = .;
        . += 512;
        KEEP(*(.text.entry))
        *(.text .text.* .rodata .rodata.*)
        /* Filled in at admission. */
        . = ALIGN(4096);
        context = .;
        . += 4096;
    } = 0
    .forbidden : { *(.data .data.* .bss .bss.* .got) }
    /DISCARD/ : { *(.note.* .comment .eh_frame) }
}
ASSERT(SIZEOF(.forbidden) == 0, "the runtime may have no variable and no table of pointers")
