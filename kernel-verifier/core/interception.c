#include "interception.h"

#include <linux/mman.h>

#define SHM_REMAP 040000
#define ALL UINT32_MAX
#define NONE ASC_NO_ARGUMENT

static const uint32_t bypasses[] = {ASC_BYPASSES};

const struct asc_interception asc_interceptions[] = {
    /* `send` is sendto with an address of no length, and far too common to stop. */
    {ASC_NR_sendto, ASC_FAMILY_CONNECT, 5, ALL, NONE, NONE},
    {ASC_NR_mmap, ALL, 3, MAP_FIXED, 0, 1},
    {ASC_NR_munmap, ALL, 0, 0, 0, 1},
    {ASC_NR_mremap, ALL, 0, 0, 0, 1},
    {ASC_NR_mremap, ALL, 3, MREMAP_FIXED, 4, 2},
    {ASC_NR_shmat, ALL, 2, SHM_REMAP, 1, NONE},
    {ASC_NR_remap_file_pages, ALL, 0, 0, 0, 1},
    /* With MADV_DONTFORK, a child would find the place free. */
    {ASC_NR_madvise, ALL, 0, 0, 0, 1},
    /* With PR_SET_MM, a shrinking heap can be made to cover any range. */
    {ASC_NR_brk, ALL, 0, ALL, 0, NONE},
    /* mprotect needs no watch: the window's file is sealed against writing. */
};
const size_t asc_interception_count = ASC_COUNT(asc_interceptions);

static bool is_always_bypass(const struct asc_header *header, uint32_t number) {
    for (size_t i = 0; asc_is_guarded(header) && i < ASC_COUNT(bypasses); i++)
        if (bypasses[i] == number)
            return true;
    return header->flags & ASC_FLAG_GUARDED && number == ASC_UNHOOKED;
}

/* Programs test for a call by making it with an argument that leaves it nothing to act on. */
static bool is_probe(const struct asc_call *call) {
    switch (call->number) {
    case ASC_NR_setns:
    case ASC_NR_pidfd_getfd:
    case ASC_NR_process_madvise:
    case ASC_NR_open_by_handle_at:
    case ASC_NR_fsconfig:
    case ASC_NR_fsmount:
        /* Other negative descriptors have meanings, such as AT_FDCWD and PIDFD_SELF. */
        return (int32_t)call->arguments[0] == -1;
    case ASC_NR_mount_setattr:     /* the size of the attributes */
    case ASC_NR_process_vm_writev: /* the number of ranges to write */
        return call->arguments[4] == 0;
    default:
        return false;
    }
}

bool asc_is_always_intercepted(const struct asc_header *header, uint32_t number) {
    return header->flags & ASC_FLAG_EPOCHS || asc_has_number(header->tracked, number) ||
           is_always_bypass(header, number) ||
           (asc_operation_of(number)->family & header->inspected && number != ASC_NR_sendto);
}

static uint64_t address_in(const struct asc_interception *watch, const struct asc_call *call) {
    return call->arguments[watch->address] & ASC_UNTAGGED_BITS;
}

static bool applies(const struct asc_interception *watch, const struct asc_header *header,
                    const struct asc_call *call) {
    return watch->number == call->number && watch->families & header->inspected &&
           (!watch->mask || call->arguments[watch->flags] & watch->mask) &&
           (watch->address == NONE || address_in(watch, call) < ASC_ARGUMENT_BUFFER_END);
}

bool asc_is_intercepted(const struct asc_header *header, const struct asc_call *call) {
    for (size_t i = 0; i < ASC_COUNT(asc_interceptions); i++)
        if (applies(&asc_interceptions[i], header, call))
            return true;
    return asc_is_always_intercepted(header, call->number);
}

bool asc_reads(uint32_t number) {
    static const bool reads[ASC_NUMBER_COUNT] = {ASC_TRAIT_READS};
    return number < ASC_NUMBER_COUNT && reads[number];
}

bool asc_is_harmless(uint32_t number) {
    static const bool harmless[ASC_NUMBER_COUNT] = {ASC_TRAIT_HARMLESS};
    return number < ASC_NUMBER_COUNT && harmless[number];
}

bool asc_concerns_checks(const struct asc_header *header, const struct asc_call *call) {
    if (!header->check_count || asc_is_harmless(call->number))
        return false;
    if (call->number == ASC_NR_mmap)
        return call->arguments[3] & MAP_SHARED ||
               (header->flags & ASC_FLAG_SCANS_OPENS && !(call->arguments[3] & MAP_ANONYMOUS));
    return !asc_reads(call->number) || header->flags & ASC_FLAG_SCANS_OPENS;
}

bool asc_is_bypass(const struct asc_header *header, const struct asc_call *call) {
    for (size_t i = 0; i < ASC_COUNT(asc_interceptions); i++) {
        const struct asc_interception *watch = &asc_interceptions[i];
        if (watch->address == NONE || !applies(watch, header, call))
            continue;
        uint64_t start = address_in(watch, call);
        /* At zero, a mapping of any length may be rounded up to a huge page. */
        if (start >= ASC_ARGUMENT_BUFFER_START || watch->length == NONE ||
            (start == 0 && watch->mask) ||
            call->arguments[watch->length] > ASC_ARGUMENT_BUFFER_START - start)
            return true;
    }
    return is_always_bypass(header, call->number) && !is_probe(call);
}
