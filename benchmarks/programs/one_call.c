/* Repeats one call, and prints the nanoseconds of processor time that each took. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BLOCK 4096
#define BATCH 256

static char block[BLOCK];
static struct timeval moment;
static void *heap_end;
static int file;

static bool call_getpid(void) {
    return getpid() > 0;
}

static bool call_gettimeofday(void) {
    return syscall(SYS_gettimeofday, &moment, NULL) == 0;
}

static bool call_vdso(void) {
    return gettimeofday(&moment, NULL) == 0;
}

static bool call_read(void) {
    return read(file, block, BLOCK) == BLOCK;
}

static bool call_write(void) {
    return write(file, block, BLOCK) == BLOCK;
}

static bool call_brk(void) {
    return brk(heap_end) == 0;
}

static const struct {
    const char *name;
    bool (*make)(void);
} calls[] = {
    {"getpid", call_getpid}, {"gettimeofday", call_gettimeofday},
    {"vdso", call_vdso},     {"read", call_read},
    {"write", call_write},   {"brk", call_brk},
};

static double processor_time(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static bool repeat(bool (*make)(void), long batches) {
    for (; batches > 0; batches--) {
        for (int i = 0; i < BATCH; i++)
            if (!make())
                return false;
        if (make == call_read || make == call_write)
            lseek(file, 0, SEEK_SET);
    }
    return true;
}

int main(int count, char **arguments) {
    FILE *scratch = tmpfile();
    long batches = count == 3 ? atol(arguments[2]) / BATCH : 0;
    for (size_t i = 0; scratch && batches > 0 && i < sizeof calls / sizeof *calls; i++) {
        if (strcmp(calls[i].name, arguments[1]) != 0)
            continue;
        file = fileno(scratch);
        heap_end = sbrk(0);
        bool is_filled = repeat(call_write, 1);
        double start = processor_time();
        if (!is_filled || !repeat(calls[i].make, batches)) {
            perror(arguments[1]);
            return 1;
        }
        printf("%f\n", (processor_time() - start) / (batches * BATCH));
        return 0;
    }
    fputs("usage: one_call NAME COUNT\n", stderr);
    return 2;
}
