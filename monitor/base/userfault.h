/* Wraps userfaultfd. A descriptor acts on the process that made it, whoever holds it. */
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>

#include "common.h"

/* Anyone may ask for the faults of user mode. The kernel's own accesses then fail. */
#define USERFAULT_FLAGS (O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)
#define USERFAULT_REFUSED                                                                          \
    "--resident-pages needs userfaultfd, which failed: %m; allow that call, in Linux 5.11 or "     \
    "later, or install without the limit"

int userfault_create(void);
bool userfault_enable(int faults);
bool userfault_register(int faults, uint64_t start, uint64_t size);
/* Fills in a missing page. A thread that waits for it goes on only after userfault_wake. */
bool userfault_copy(int faults, void *place, const void *page);
void userfault_wake(int faults, uint64_t page);
