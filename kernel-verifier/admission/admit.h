/*
 * Admission holds a process's memory map against its table. The result is a layout, whose policy
 * asc_compile_filter then turns into a seccomp filter.
 *
 * This library has no libc, no variables and no system calls, so that it can run anywhere. Its host
 * supplies the memory (struct asc_heap) and reads the files (struct asc_host). The host must also
 * have checked that the table is authentic.
 */
#pragma once

#include "layout.h"

/* What the host has found out about a mapped library's file. */
enum asc_library_file {
    ASC_FILE_READ,       /* The host has given the object, or ASC_NO_OBJECT, and the bias. */
    ASC_FILE_NOT_CODE,   /* The library is sealed, but this mapping is none of its code segments. */
    ASC_FILE_GONE,       /* The file has been replaced or removed since it was mapped. */
    ASC_FILE_UNREADABLE, /* This refuses the start. */
};

/* Each function gets the `context` first. One that refuses the start keeps its reason there. */
struct asc_host {
    void *context;
    /* Finds the program's load bias. Returns false if the mapping is none of its code segments. */
    bool (*locate_program)(void *context, const struct asc_mapping *mapping, uint64_t *bias);
    /*
     * Finds a mapped library in the table by its content. `object` and `bias` start as
     * ASC_NO_OBJECT and an estimate.
     */
    enum asc_library_file (*identify_library)(void *context, const struct asc_mapping *mapping,
                                              uint32_t *object, uint64_t *bias);
    /* Does the file at the path of this sealed library, which is not mapped, have other content? */
    bool (*has_changed)(void *context, uint32_t object);

    /* A host that will not start a stale program anyway may leave these two NULL. */
    /* Could only a trusted user have put that other content there? False refuses the start. */
    bool (*trusts_change)(void *context, uint32_t object);
    /* Returns the path of a sealed library that these mappings upgrade. NULL refuses the start. */
    const char *(*explain_upgrade)(void *context, struct asc_mapping *unknown, size_t count);
};

/* A segment, at the address that its ELF file gives it before relocation. */
struct asc_segment {
    uint64_t address, size;
};

/* A process that waits before its `main`. */
struct asc_process {
    const struct asc_mapping *mappings; /* These are its executable mappings. */
    size_t mapping_count;
    const struct asc_mapping *runtime; /* This is the one among them that holds asc's runtime. */
    uint64_t runtime_address;          /* The program's file has the runtime at this address. */
    const struct asc_segment *code;    /* These are the file's other executable segments. */
    size_t code_count;
    const char *vdso; /* The kernel maps the same vDSO everywhere, so the host's own will do. */
};

struct asc_admission {
    enum {
        ASC_PLACED,
        ASC_HOST_HAS_REFUSED,
        ASC_NOT_SEALED,
        ASC_LIBRARY_HAS_CHANGED,
        ASC_LIBRARY_IS_UNKNOWN,
    } outcome;
    /* The last two outcomes name this library. It points into the table or the memory map. */
    const char *library;
};

/* Fills in a new layout. Free that even if the outcome is not ASC_PLACED. */
struct asc_admission asc_admit(struct asc_layout *layout, const struct asc_table *table,
                               const struct asc_process *process, const struct asc_host *host);
