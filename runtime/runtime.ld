/* One flat image that runs at any page-aligned address, with no relocation and no variable. */
ENTRY(entry)
SECTIONS {
    .image 0 : {
        /* The rewriter reads struct asc_gates here, and then fills it in. */
        preamble = .;
        LONG(hook_gate) LONG(load_gate) LONG(begin_store_gate) LONG(end_store_gate)
        LONG(record_gate) LONG(recorder_site) LONG(frames) LONG(frames_end - frames)
        . = 512;
        KEEP(*(.text.entry))
        *(.text .text.* .rodata .rodata.*)
    } = 0
    .eh_frame : {
        frames = .;
        KEEP(*(.eh_frame))
        frames_end = .;
    }
    /* Filled in at admission. */
    .pages : ALIGN(4096) {
        context = .;
        BYTE(0)
        . = 4096;
        settings = .;
        . += 4096;
    } = 0
    .forbidden : { *(.data .data.* .bss .bss.* .got) }
    /DISCARD/ : { *(.note.* .comment) }
}
ASSERT(SIZEOF(.forbidden) == 0, "the runtime may have no variable and no table of pointers")
