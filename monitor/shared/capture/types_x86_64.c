/* Compiles the generated table of x86-64's system calls against the structures that it names. */
#include "types.h"

/* The table needs the kernel's termios, which differs from libc's. */
#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/time.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>

/* No header declares these two structures of the kernel. */
struct kernel_sigaction {
    void *handler;
    unsigned long flags;
    void *restorer;
    uint64_t mask;
};

struct sized_mask {
    const void *mask;
    size_t size;
};

#define SIZE_OF(structure, field) sizeof(((structure *)NULL)->field)
#define FIELD(structure, field)                                                                    \
    .offset = offsetof(structure, field), .extent = SIZE_OF(structure, field)

#include "asc_types_x86_64.h"

const struct signature *signature_of(uint32_t number) {
    static const struct signature unknown;
    return number < ASC_COUNT(signatures) ? &signatures[number] : &unknown;
}
