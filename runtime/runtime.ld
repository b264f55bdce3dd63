/* Links one flat image that runs at any page-aligned address, with no relocations or variables. */
ENTRY(entry)
SECTIONS {
    .image 0 : {
        /* The rewriter reads struct asc_gates here, and then fills it in. */
        preamble = .;
        KEEP(*(.gates))
        . = 512;
        KEEP(*(.text.entry))
        *(.text .text.* .rodata .rodata.*)
    } = 0
    .eh_frame : {
        frames = .;
        KEEP(*(.eh_frame))
        frames_size = ABSOLUTE(. - frames);
    }
    /* The runtime fills these pages in at admission. */
    .pages : ALIGN(4096) {
        context = .;
        BYTE(0)
        . = 4096;
        settings = .;
        . += DEFINED(record_gate) ? 4096 : 0;
    } = 0
    .forbidden : { *(.data .data.* .bss .bss.* .got) }
    /DISCARD/ : { *(.note.* .comment) }
}
ASSERT(SIZEOF(.forbidden) == 0, "the runtime may have no variable and no table of pointers")
