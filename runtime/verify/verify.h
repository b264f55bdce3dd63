/*
 * Does the verifier's checks inside the program, with the public key alone. These functions never
 * refuse a start. They fail, and note why with step_aside, so that a helper decides.
 *
 * They use no thread-local storage, so they also work before the loader has run. All but has_digest
 * write variables, and so must come before freeze_variables.
 */
#pragma once

#include "support/runtime.h"

#include "admission/layout.h"
#include "seal/tokens.h"
#include "support/auxv.h"

/*
 * Returns the table that the store vouches for, which is a later seal if there is one. The result
 * is remembered, and its bytes stay mapped read-only. NULL means that a helper must decide.
 */
const struct asc_table *sealed_table(void);
/*
 * Returns the table that sealed_table has read, or NULL if it has read none. Even one that failed
 * is in force once a helper has admitted the program. This writes no variable, and nor do the next
 * two.
 */
const struct asc_table *loaded_table(void);
/* Reads the header of the seal that is in force by now, unchecked. It needs a loaded table. */
bool read_current_header(struct asc_header *header);
/* Does the store replace the file's own table? This opens no file. */
bool has_later_seal(const struct asc_table *own);

/* Returns the index of the library with this file's content, or ASC_NO_OBJECT. */
uint32_t identify_library(const struct asc_table *table, long fd);

/* Checks a whole ELF file in memory. This makes no system call, and takes 2 KiB of stack. */
bool has_digest(const void *file, size_t size, const uint8_t digest[ASC_DIGEST_SIZE]);

/* This process, with the table placed at its addresses. It lives on the heap. */
struct own_layout {
    struct asc_layout layout;
    const char *program; /* This is the path as /proc shows it. */
    /* For each object, this version of its file has passed. It is all zeros if none has. */
    struct asc_file_version *versions;
};

/*
 * Returns NULL unless the program is sealed and current. It may still need a tracer. The result is
 * remembered until forget_layout, which must come before the filter.
 */
struct own_layout *lay_out_self(const struct process_start *start);
void forget_layout(void);

/*
 * Fills in all that the SIGSYS handler needs. If it `logs`, that includes the collector and the
 * log, which is rotated if it is full.
 */
void prepare_context(struct asc_context *prepared, const struct own_layout *own, char **environment,
                     bool logs);
