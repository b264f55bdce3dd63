/*
 * From a comparison of the calls that each export reaches in glibc 2.36 and in 2.41. A new call is
 * left out if glibc does without it after ENOSYS, as with clone3 in posix_spawn, fchmodat2, the
 * prctl that names mappings, and the madvise for stack guards that came with 2.42.
 */
#include "equivalents.h"

#include "core/abi_x86_64.h"

static const struct {
    uint32_t older, newer;
} equivalents[] = {
    {ASC_NR_newfstatat, ASC_NR_fstat},    /* fstat, and so stdio, opendir and dlopen */
    {ASC_NR_readlink, ASC_NR_readlinkat}, /* the loader expands $ORIGIN */
    {ASC_NR_wait4, ASC_NR_waitid},        /* posix_spawn reaps a child whose exec has failed */
    {ASC_NR_write, ASC_NR_writev},        /* the message of a failed assertion */
};

/* libc makes these for its own purposes, and they change nothing outside the process. */
static const uint32_t housekeeping[] = {
    ASC_NR_getrandom,      /* malloc's key, and temporary names */
    ASC_NR_futex,          /* new locks, in sigaction and getrandom */
    ASC_NR_rt_sigprocmask, /* signals are blocked while those are held */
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
