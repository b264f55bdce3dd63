/* Included in every generated file. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <search.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

typedef long (*step)(long);

/* The rest of the input, and what the last call's function noted for `main` to print. */
extern const char *cursor;
extern volatile long reached, seen;
extern long scratch[64];

/* The next letter of the input, and its place in the alphabet. */
#define KEY() (*cursor++)
#define INDEX() (KEY() - 'a')

/* The optimiser forgets the value, which stays plain to see in the machine code. */
#define HIDE(value)                                                                                \
    ({                                                                                             \
        __typeof__((value) + 0) hidden_ = (value);                                                 \
        __asm__ volatile("" : "+r"(hidden_));                                                      \
        hidden_;                                                                                   \
    })

#define RAW(number, first, second, third, fourth, fifth, sixth)                                    \
    ({                                                                                             \
        long result_ = (number), a_ = (long)(first), b_ = (long)(second), c_ = (long)(third);      \
        long d_ = (long)(fourth), e_ = (long)(fifth), f_ = (long)(sixth);                          \
        register long r10_ __asm__("r10") = d_, r8_ __asm__("r8") = e_, r9_ __asm__("r9") = f_;    \
        __asm__ volatile("syscall"                                                                 \
                         : "+a"(result_)                                                           \
                         : "D"(a_), "S"(b_), "d"(c_), "r"(r10_), "r"(r8_), "r"(r9_)                \
                         : "rcx", "r11", "memory");                                                \
        result_;                                                                                   \
    })
