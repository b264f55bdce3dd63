/* Wraps the ioctls of userfaultfd. */
#include "userfault.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

int userfault_create(void) {
    return (int)syscall(SYS_userfaultfd, USERFAULT_FLAGS);
}

bool userfault_enable(int faults) {
    struct uffdio_api api = {.api = UFFD_API,
                             .features = UFFD_FEATURE_THREAD_ID | UFFD_FEATURE_MISSING_SHMEM};
    return ioctl(faults, UFFDIO_API, &api) == 0;
}

bool userfault_register(int faults, uint64_t start, uint64_t size) {
    struct uffdio_register registration = {.range = {.start = start, .len = size},
                                           .mode = UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(faults, UFFDIO_REGISTER, &registration) == 0;
}

bool userfault_copy(int faults, void *place, const void *page) {
    struct uffdio_copy copy = {.dst = (uintptr_t)place,
                               .src = (uintptr_t)page,
                               .len = ASC_PAGE_SIZE,
                               .mode = UFFDIO_COPY_MODE_DONTWAKE};
    return ioctl(faults, UFFDIO_COPY, &copy) == 0;
}

void userfault_wake(int faults, uint64_t page) {
    ioctl(faults, UFFDIO_WAKE, &(struct uffdio_range){.start = page, .len = ASC_PAGE_SIZE});
}
