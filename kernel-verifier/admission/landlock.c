/* Compares a kernel's Landlock ABI with the one that each family of rules needs. */
#include "landlock.h"

uint32_t asc_taken_by_landlock(const struct asc_header *header, long abi) {
    return header->landlocked &
           ~(uint32_t)((abi < ASC_LANDLOCK_TRUNCATE ? ASC_FAMILY_TRUNCATE : 0) |
                       (abi < ASC_LANDLOCK_SCOPES ? ASC_SIGNALS : 0) |
                       (abi < header->connect_abi ? ASC_FAMILY_CONNECT : 0) |
                       (abi < header->bind_abi ? ASC_FAMILY_BIND : 0));
}

void asc_leave_to_landlock(struct asc_header *header, long abi) {
    header->restricted &= ~asc_taken_by_landlock(header, abi);
    header->closed &= (uint16_t)~asc_taken_by_landlock(header, abi);
    /* A state rule may look at the same calls. */
    if (!header->move_count)
        header->inspected &=
            header->restricted & ASC_ALL_FAMILIES ? header->restricted | ASC_MOVERS : 0;
}
