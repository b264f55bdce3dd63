#include "statistics.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/json.h"
#include "tracer/tracee.h"

#define SECOND 1e9

struct figures figures_begin(void) {
    return (struct figures){monotonic_nanoseconds(), .began_in_cycles = __builtin_ia32_rdtsc()};
}

void figures_note_clones(struct figures *figures, size_t count) {
    figures->most_clones = count > figures->most_clones ? count : figures->most_clones;
}

void figures_add_clone(struct figures *figures, int tid) {
    struct clone_costs its = {0}, *all = &figures->costs;
    struct timespec spent = {0};
    clockid_t clock;
    if (clock_getcpuclockid(tid, &clock) == 0)
        clock_gettime(clock, &spent);
    figures->clones += (uint64_t)spent.tv_sec * (uint64_t)SECOND + (uint64_t)spent.tv_nsec;
    tracee_read_memory(tid, TRANSLATOR_BASE + offsetof(struct start_parameters, costs), &its,
                       sizeof its);
    all->hashing += its.hashing, all->compressing += its.compressing;
    all->merging += its.merging, all->logged += its.logged, all->kept += its.kept;
}

void figures_write(const struct figures *figures, const struct image *image, int pid) {
    int file = store_open_file(&image->sealed.store, FIGURES_NAME, O_WRONLY | O_APPEND | O_NOFOLLOW,
                               &(struct stat){0});
    /* The stream's buffer holds the whole line, so the lines of two processes never mix. */
    struct json json = {.stream = file < 0 ? NULL : fdopen(file, "a")};
    if (!json.stream) {
        close_descriptor(&file);
        return;
    }
    const struct clone_costs *costs = &figures->costs;
    double seconds = (double)(monotonic_nanoseconds() - figures->began) / SECOND;
    double cycle = seconds / (double)(__builtin_ia32_rdtsc() - figures->began_in_cycles);
    json_begin_object(&json, NULL);
    json_unsigned(&json, "version", 1);
    json_signed(&json, "pid", pid);
    json_unsigned(&json, "epochs", figures->epochs);
    json_unsigned(&json, "verdicts", figures->verdicts);
    json_unsigned(&json, "most_clones", figures->most_clones);
    json_unsigned(&json, "log_bytes", costs->logged);
    json_unsigned(&json, "compressed_bytes", costs->kept);
    json_begin_object(&json, "seconds");
    json_double(&json, "all", seconds);
    json_double(&json, "program", (double)figures->program / SECOND);
    json_double(&json, "clones", (double)figures->clones / SECOND);
    json_double(&json, "comparing", (double)costs->hashing * cycle);
    json_double(&json, "compressing", (double)costs->compressing * cycle);
    json_double(&json, "merging", (double)costs->merging * cycle);
    json_end_object(&json);
    json_end_object(&json);
    fclose(json.stream);
}
