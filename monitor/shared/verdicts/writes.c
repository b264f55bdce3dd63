/* Tells from a call's number and arguments which descriptor it writes, and how much. */
#include "writes.h"

#include <limits.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "tracer/tracee.h"

bool writes_to_descriptor(uint32_t number) {
    return number == ASC_NR_write || number == ASC_NR_pwrite64 || number == ASC_NR_writev ||
           number == ASC_NR_pwritev || number == ASC_NR_ftruncate;
}

bool length_of_write(int tid, const struct asc_call *call, uint64_t *length) {
    static struct iovec parts[IOV_MAX];
    uint64_t count = call->arguments[2];
    *length = count;
    if (call->number == ASC_NR_write || call->number == ASC_NR_pwrite64)
        return true;
    if (count > IOV_MAX ||
        !tracee_read_memory(tid, call->arguments[1], parts, count * sizeof *parts))
        return false;
    for (*length = 0; count > 0; count--)
        *length += parts[count - 1].iov_len < UINT32_MAX ? parts[count - 1].iov_len : UINT32_MAX;
    return true;
}

bool fails_to_append(uint32_t number) {
    return number == ASC_NR_sendfile || number == ASC_NR_splice || number == ASC_NR_copy_file_range;
}

int descriptor_changed_by(const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case ASC_NR_pwritev2:
    case ASC_NR_fallocate:
    case ASC_NR_sendfile:
        return (int)arguments[0];
    case ASC_NR_splice:
    case ASC_NR_copy_file_range:
        return (int)arguments[2];
    case ASC_NR_ioctl:
        return (uint32_t)arguments[1] == FICLONE || (uint32_t)arguments[1] == FICLONERANGE
                   ? (int)arguments[0]
                   : -1;
    case ASC_NR_mmap:
        return arguments[2] & PROT_WRITE && arguments[3] & MAP_SHARED &&
                       !(arguments[3] & MAP_ANONYMOUS)
                   ? (int)arguments[4]
                   : -1;
    }
    return writes_to_descriptor(call->number) ? (int)arguments[0] : -1;
}
