/* Sums the clones' costs, and appends one line of JSON for each process. */
#include "statistics.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#include "base/json.h"
#include "tracer/tracee.h"

#define SECOND 1e9

struct statistics statistics_begin(void) {
    return (struct statistics){.began = monotonic_nanoseconds(),
                               .began_in_cycles = __builtin_ia32_rdtsc()};
}

void statistics_note_clones(struct statistics *statistics, size_t count) {
    statistics->most_clones = count > statistics->most_clones ? count : statistics->most_clones;
}

void statistics_add_clone(struct statistics *statistics, int tid) {
    struct clone_costs its = {0}, *all = &statistics->costs;
    struct timespec spent = {0};
    clockid_t clock;
    if (clock_getcpuclockid(tid, &clock) == 0)
        clock_gettime(clock, &spent);
    statistics->clones += (uint64_t)spent.tv_sec * (uint64_t)SECOND + (uint64_t)spent.tv_nsec;
    tracee_read_memory(tid, TRANSLATOR_BASE + offsetof(struct start_parameters, costs), &its,
                       sizeof its);
    all->hashing += its.hashing;
    all->compressing += its.compressing;
    all->merging += its.merging;
    all->logged += its.logged;
    all->kept += its.kept;
}

void statistics_write(const struct statistics *statistics, const struct image *image, int pid) {
    int file = store_open_file(&image->sealed.store, STATISTICS_NAME,
                               O_WRONLY | O_APPEND | O_NOFOLLOW, &(struct stat){0});
    /* The stream's buffer holds the whole line, so the lines of two processes never mix. */
    struct json json = {.stream = file < 0 ? NULL : fdopen(file, "a")};
    if (!json.stream) {
        close_descriptor(&file);
        return;
    }
    const struct clone_costs *costs = &statistics->costs;
    double seconds = (double)(monotonic_nanoseconds() - statistics->began) / SECOND;
    double cycle = seconds / (double)(__builtin_ia32_rdtsc() - statistics->began_in_cycles);
    json_begin_object(&json, NULL);
    json_unsigned(&json, "version", 1);
    json_signed(&json, "pid", pid);
    json_unsigned(&json, "epochs", statistics->epochs);
    json_unsigned(&json, "verdicts", statistics->verdicts);
    json_unsigned(&json, "most_clones", statistics->most_clones);
    json_unsigned(&json, "log_bytes", costs->logged);
    json_unsigned(&json, "compressed_bytes", costs->kept);
    json_begin_object(&json, "seconds");
    json_double(&json, "all", seconds);
    json_double(&json, "program", (double)statistics->program / SECOND);
    json_double(&json, "clones", (double)statistics->clones / SECOND);
    json_double(&json, "comparing", (double)costs->hashing * cycle);
    json_double(&json, "compressing", (double)costs->compressing * cycle);
    json_double(&json, "merging", (double)costs->merging * cycle);
    json_end_object(&json);
    json_end_object(&json);
    fclose(json.stream);
}
