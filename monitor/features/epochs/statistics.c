#include "statistics.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "tracer/tracee.h"

#define SECOND 1e9

struct figures figures_begin(void) {
    return (struct figures){monotonic_nanoseconds(), .began_in_cycles = __builtin_ia32_rdtsc()};
}

void figures_note_clones(struct figures *figures, size_t count) {
    figures->most_clones = count > figures->most_clones ? count : figures->most_clones;
}

void figures_add_clone(struct figures *figures, int tid) {
    struct efforts its = {0}, *all = &figures->efforts;
    struct timespec spent = {0};
    clockid_t clock;
    if (clock_getcpuclockid(tid, &clock) == 0)
        clock_gettime(clock, &spent);
    figures->clones += (uint64_t)spent.tv_sec * (uint64_t)SECOND + (uint64_t)spent.tv_nsec;
    tracee_read_memory(tid, TRANSLATOR_BASE + offsetof(struct briefing, efforts), &its, sizeof its);
    all->surveying += its.surveying, all->compressing += its.compressing;
    all->merging += its.merging, all->logged += its.logged, all->kept += its.kept;
}

void figures_write(const struct figures *figures, const struct image *image, int pid) {
    SCOPED_FD file = store_open_file(&image->sealed.store, FIGURES_NAME,
                                     O_WRONLY | O_APPEND | O_NOFOLLOW, &(struct stat){0});
    if (file < 0)
        return;
    const struct efforts *efforts = &figures->efforts;
    double seconds = (double)(monotonic_nanoseconds() - figures->began) / SECOND;
    double cycle = seconds / (double)(__builtin_ia32_rdtsc() - figures->began_in_cycles);
    dprintf(file,
            "{\"version\": 1, \"pid\": %d, \"epochs\": %" PRIu64 ", \"verdicts\": %" PRIu64
            ", \"most_clones\": %" PRIu64 ", \"log_bytes\": %" PRIu64
            ", \"compressed_bytes\": %" PRIu64 ", \"seconds\": {\"all\": %f, \"program\": %f, "
            "\"clones\": %f, \"comparing\": %f, \"compressing\": %f, \"merging\": %f}}\n",
            pid, figures->epochs, figures->verdicts, figures->most_clones, efforts->logged,
            efforts->kept, seconds, (double)figures->program / SECOND,
            (double)figures->clones / SECOND, (double)efforts->surveying * cycle,
            (double)efforts->compressing * cycle, (double)efforts->merging * cycle);
}
