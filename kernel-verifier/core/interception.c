/* Lists the calls that the filter sends to the tracer for the deep rules and the checks. */
#include "interception.h"

#include <linux/mman.h>

#define SHM_REMAP 040000
#define ALL UINT32_MAX
#define NONE ASC_NO_ARGUMENT

static const uint32_t bypasses[] = {ASC_BYPASSES};

const struct asc_interception asc_interceptions[] = {
    /* `send` is sendto with an address of no length, and far too common to stop. */
    {.number = ASC_NR_sendto,
     .families = ASC_FAMILY_CONNECT,
     .flags = 5,
     .mask = ALL,
     .address = NONE,
     .length = NONE},
    {.number = ASC_NR_mmap,
     .families = ALL,
     .flags = 3,
     .mask = MAP_FIXED,
     .address = 0,
     .length = 1},
    {.number = ASC_NR_munmap, .families = ALL, .address = 0, .length = 1},
    {.number = ASC_NR_mremap, .families = ALL, .address = 0, .length = 1},
    {.number = ASC_NR_mremap,
     .families = ALL,
     .flags = 3,
     .mask = MREMAP_FIXED,
     .address = 4,
     .length = 2},
    {.number = ASC_NR_shmat,
     .families = ALL,
     .flags = 2,
     .mask = SHM_REMAP,
     .address = 1,
     .length = NONE},
    {.number = ASC_NR_remap_file_pages, .families = ALL, .address = 0, .length = 1},
    /* With MADV_DONTFORK, a child could map its own memory at the argument buffer's address. */
    {.number = ASC_NR_madvise, .families = ALL, .address = 0, .length = 1},
    /* With PR_SET_MM, a shrinking heap can be made to cover any range. */
    {.number = ASC_NR_brk, .families = ALL, .flags = 0, .mask = ALL, .address = 0, .length = NONE},
    /* mprotect needs no entry, since the argument buffer's file is sealed against writing. */

    /* The tracer must know of a program's own filter. PR_SET_SECCOMP is 0x16. */
    {.number = ASC_NR_seccomp, .families = ALL, .address = NONE},
    {.number = ASC_NR_prctl, .families = ALL, .flags = 0, .mask = 0x10, .address = NONE},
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
    case ASC_NR_mount_setattr:     /* This argument is the size of the attributes. */
    case ASC_NR_process_vm_writev: /* This argument is the number of ranges to write. */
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

static uint64_t address_in(const struct asc_interception *interception,
                           const struct asc_call *call) {
    return call->arguments[interception->address] & ASC_UNTAGGED_BITS;
}

static bool applies(const struct asc_interception *interception, const struct asc_header *header,
                    const struct asc_call *call) {
    return interception->number == call->number && interception->families & header->inspected &&
           (!interception->mask || call->arguments[interception->flags] & interception->mask) &&
           (interception->address == NONE ||
            address_in(interception, call) < ASC_ARGUMENT_BUFFER_END);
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
        const struct asc_interception *interception = &asc_interceptions[i];
        if (interception->address == NONE || !applies(interception, header, call))
            continue;
        uint64_t start = address_in(interception, call);
        /* At zero, a mapping of any length may be rounded up to a huge page. */
        if (start >= ASC_ARGUMENT_BUFFER_START || interception->length == NONE ||
            (start == 0 && interception->mask) ||
            call->arguments[interception->length] > ASC_ARGUMENT_BUFFER_START - start)
            return true;
    }
    return is_always_bypass(header, call->number) && !is_probe(call);
}
