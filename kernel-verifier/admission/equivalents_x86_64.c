/*
 * This list comes from a comparison of the calls that each export reaches in glibc 2.36 and in
 * 2.41. A new call is left out if glibc does without it after ENOSYS, as with clone3 in
 * posix_spawn, fchmodat2, the prctl that names mappings, and the madvise for stack guards that came
 * with 2.42.
 */
#include "equivalents.h"

#include "core/abi_x86_64.h"

static const struct {
    uint32_t older, newer;
} equivalents[] = {
    /* The function fstat makes this call, and so do stdio, opendir and dlopen. */
    {.older = ASC_NR_newfstatat, .newer = ASC_NR_fstat},
    /* The loader makes this call when it expands $ORIGIN. */
    {.older = ASC_NR_readlink, .newer = ASC_NR_readlinkat},
    /* posix_spawn reaps a child whose exec has failed. */
    {.older = ASC_NR_wait4, .newer = ASC_NR_waitid},
    /* A failed assertion writes its message with this call. */
    {.older = ASC_NR_write, .newer = ASC_NR_writev},
};

/* libc makes these for its own purposes, and they change nothing outside the process. */
static const uint32_t housekeeping[] = {
    ASC_NR_getrandom,      /* malloc's key and temporary names come from this call. */
    ASC_NR_futex,          /* sigaction and getrandom have new locks. */
    ASC_NR_rt_sigprocmask, /* Signals are blocked while those locks are held. */
};

/* An equivalent would get round a `deny` entry, or a state rule, that names only the old call. */
static bool would_evade(const struct asc_header *header, uint32_t older, uint32_t newer) {
    return asc_is_denied(header, older) ||
           (asc_has_number(header->tracked, older) && !asc_has_number(header->tracked, newer));
}

/* A call that is itself denied stays so, since the check of a call looks at `deny` last. */
void asc_add_equivalents(struct asc_numbers *numbers, const struct asc_header *header) {
    for (size_t i = 0; i < ASC_COUNT(equivalents); i++) {
        uint32_t older = equivalents[i].older, newer = equivalents[i].newer;
        if (asc_has_number(numbers->set, older) && !would_evade(header, older, newer))
            asc_add_number(numbers->set, newer);
    }
    for (size_t i = 0; i < ASC_COUNT(housekeeping); i++)
        asc_add_number(numbers->set, housekeeping[i]);
}
