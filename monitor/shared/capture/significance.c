/* Lists the system calls of which the kernel ignores an argument, or some of its bits. */
#include "significance.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "core/abi_x86_64.h"

#define ALL UINT64_MAX

static uint64_t all_if(bool counts) {
    return counts ? ALL : 0;
}

static uint64_t open_mode_bits(uint64_t flags) {
    return flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY)) ? ALLPERMS : 0;
}

/* `offset` is the argument's position relative to the mode. Only a device has a device number. */
static uint64_t mknod_bits(int offset, uint64_t mode) {
    return offset == 0   ? S_IFMT | ALLPERMS
           : offset == 1 ? all_if(S_ISCHR(mode) || S_ISBLK(mode))
                         : ALL;
}

static uint64_t mmap_bits(unsigned position, uint64_t flags) {
    switch (position) {
    case 2:
        return UINT32_MAX;
    case 3:
        return (flags & MAP_TYPE) == MAP_SHARED_VALIDATE ? ALL : UINT32_MAX;
    case 4:
        return all_if(!(flags & MAP_ANONYMOUS));
    case 5: /* An offset must be aligned even if it isn't used. */
        return flags & MAP_ANONYMOUS ? ASC_PAGE_SIZE - 1 : ALL;
    default:
        return ALL;
    }
}

uint64_t significant_bits(uint32_t number, unsigned position, const uint64_t arguments[6]) {
#define ONLY(which, bits) (position == (which) ? (uint64_t)(bits) : ALL)
    switch (number) {
    case ASC_NR_open:
        return ONLY(2, open_mode_bits(arguments[1]));
    case ASC_NR_openat:
        return ONLY(3, open_mode_bits(arguments[2]));
    case ASC_NR_creat:
    case ASC_NR_mkdir:
    case ASC_NR_chmod:
    case ASC_NR_fchmod:
        return ONLY(1, ALLPERMS);
    case ASC_NR_mkdirat:
    case ASC_NR_fchmodat:
    case ASC_NR_fchmodat2:
        return ONLY(2, ALLPERMS);
    case ASC_NR_mknod:
        return mknod_bits((int)position - 1, arguments[1]);
    case ASC_NR_mknodat:
        return mknod_bits((int)position - 2, arguments[2]);
    case ASC_NR_umask:
        return ONLY(0, ACCESSPERMS);
    case ASC_NR_exit:
    case ASC_NR_exit_group:
        return ONLY(0, UINT8_MAX);
    case ASC_NR_mmap:
        return mmap_bits(position, arguments[3]);
    case ASC_NR_fcntl:
        return ONLY(2, (int)arguments[1] == F_SETFD ? FD_CLOEXEC : ALL);

    /* The kernel declares these arguments as `long`, and then cuts them to 32 bits. */
    case ASC_NR_clone:
        return ONLY(0, UINT32_MAX);
    case ASC_NR_readv:
    case ASC_NR_writev:
    case ASC_NR_preadv:
    case ASC_NR_pwritev:
    case ASC_NR_preadv2:
    case ASC_NR_pwritev2:
        return ONLY(2, UINT32_MAX);

    /* The kernel ignores these arguments if another one makes them needless. */
    case ASC_NR_rt_sigprocmask:
        return ONLY(0, all_if(arguments[1]));
    case ASC_NR_accept:
    case ASC_NR_accept4:
        return ONLY(2, all_if(arguments[1]));
    case ASC_NR_recvfrom:
        return ONLY(5, all_if(arguments[4]));
    case ASC_NR_clock_nanosleep:
        return ONLY(3, all_if(!(arguments[1] & TIMER_ABSTIME)));
    case ASC_NR_waitid:
        return ONLY(1, all_if((int)arguments[0] != P_ALL));

    /* The kernel ignores the address of a buffer whose size is zero. */
    case ASC_NR_poll:
    case ASC_NR_ppoll:
        return ONLY(0, all_if((int)arguments[1]));
    case ASC_NR_select:
    case ASC_NR_pselect6:
        return all_if(position < 1 || position > 3 || (int)arguments[0]);
    case ASC_NR_getgroups:
        return ONLY(1, all_if((int)arguments[0]));
    case ASC_NR_getxattr:
    case ASC_NR_lgetxattr:
    case ASC_NR_fgetxattr:
        return ONLY(2, all_if(arguments[3]));
    case ASC_NR_listxattr:
    case ASC_NR_llistxattr:
    case ASC_NR_flistxattr:
        return ONLY(1, all_if(arguments[2]));
    default:
        return ALL;
    }
#undef ONLY
}

size_t size_of_capability_sets(uint32_t version) {
    switch (version) {
    case _LINUX_CAPABILITY_VERSION_1:
        return _LINUX_CAPABILITY_U32S_1 * sizeof(struct __user_cap_data_struct);
    case _LINUX_CAPABILITY_VERSION_2:
    case _LINUX_CAPABILITY_VERSION_3:
        return _LINUX_CAPABILITY_U32S_3 * sizeof(struct __user_cap_data_struct);
    default:
        return 0;
    }
}

bool attaches_socket_filter(uint32_t number, const uint64_t arguments[6]) {
    int option = (int)arguments[2];
    return number == ASC_NR_setsockopt && (int)arguments[1] == SOL_SOCKET &&
           (option == SO_ATTACH_FILTER || option == SO_ATTACH_REUSEPORT_CBPF);
}
