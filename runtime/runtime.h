/* The code that every hardened program carries. It runs first, and has no libc. */
#pragma once

#pragma GCC visibility push(hidden)

#include "admission.h"
#include "linux_x86_64.h"

/* Placed by runtime.ld. */
extern const struct asc_preamble preamble;
extern struct asc_context context;
_Static_assert(sizeof preamble == 512, "runtime.ld reserves this much");

/* Returns the program's own entry point once the policy is in force, or never. */
uintptr_t admit(uintptr_t *initial_stack);

/* Ends the process with ASC_NOT_ADMITTED and "asc: <subject><cause> (errno N); <remedy>". */
_Noreturn void refuse(const char *subject, const char *cause, long result, const char *remedy);

#define VERIFIER_PATH_SIZE (ASC_STORE_PATH_SIZE + sizeof "/" ASC_VERIFIER_NAME)

/* Writes the verifier's path, or refuses a store that someone else could have altered. */
void find_verifier(char path[VERIFIER_PATH_SIZE]);

struct verifier {
    long channel;
    long pid;
    long keeper; /* a child that stays as the verifier's parent, or zero */
};

struct verifier spawn_verifier(const char *path, char **environment);

void install_reporter(const struct asc_context *prepared);
