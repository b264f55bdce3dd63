/* Prints the nanoseconds per getppid, under a libseccomp list of the calls named, if any. */
#include <seccomp.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CALLS 20000
#define BATCHES 15

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int count, char **names) {
    if (count > 1) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1); /* asc sets this flag too. */
        for (int i = 1; i < count; i++)
            seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(names[i]), 0);
        if (seccomp_load(filter) < 0)
            return 1;
    }
    double best = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int i = 0; i < CALLS; i++)
            getppid();
        double each = (now() - start) / CALLS;
        best = batch == 0 || each < best ? each : best;
    }
    printf("%f\n", best);
}
