/* Compresses each full segment of the taint log, and keeps the summaries until the clone's turn. */
#include "log.h"

#include <linux/mman.h>

#include "programs/translator/clone/clone.h"
#include "summary.h"

#define SEGMENT_SIZE (512 << 10)
/*
 * A clone whose backlog reaches its limit waits for its turn. The short limit is for a clone that
 * then updates the map inline, and so loses little by waiting.
 */
#define BACKLOG_SIZE (256 << 20)
#define SHORT_BACKLOG_SIZE (32 << 20)

enum item { SUMMARY, BULK };

static struct record segment[SEGMENT_SIZE / sizeof(struct record) + LOG_SLACK];
struct record *log_end = segment, *const log_limit = segment + ASC_COUNT(segment) - LOG_SLACK;

/* The backlog holds summaries and bulk changes. Each follows a word with its `enum item`. */
static _Alignas(ASC_PAGE_SIZE) uint32_t backlog[BACKLOG_SIZE / sizeof(uint32_t)];
static uint32_t *backlog_end = backlog;

static void merge_backlog(void) {
    if (!parameters.has_turn)
        REQUEST(ASK_FOR_TURN);
    uint64_t began = cycles();
    for (const uint32_t *item = backlog; item < backlog_end;) {
        const void *content = item + 1;
        if (*item == BULK) {
            map_change(content);
            item = (const void *)((const struct bulk *)content + 1);
        } else
            item = merge(content);
    }
    backlog_end = backlog;
    parameters.costs.merging += cycles() - began;
}

static void add_to_backlog(enum item kind, void *end) {
    parameters.costs.kept += (uint64_t)((char *)end - (char *)backlog_end);
    *backlog_end = kind;
    backlog_end = end;
    size_t most =
        parameters.always_logs ? BACKLOG_SIZE - sizeof kind - LARGEST_SUMMARY : SHORT_BACKLOG_SIZE;
    if (parameters.has_turn || (char *)end > (char *)backlog + most)
        merge_backlog();
}

void log_close_segment(void) {
    parameters.costs.logged += (uint64_t)(log_end - segment) * sizeof *segment;
    for (const struct record *next = segment; next < log_end;) {
        uint64_t began = cycles();
        void *end = compress((struct summary *)(backlog_end + 1), &next, log_end);
        parameters.costs.compressing += cycles() - began;
        add_to_backlog(SUMMARY, end);
    }
    log_end = segment;
}

void log_record(struct record record) {
    *log_end++ = record;
    if (log_end >= log_limit)
        log_close_segment();
}

void log_bulk(const struct bulk *bulk) {
    log_close_segment();
    struct bulk *kept = (struct bulk *)(backlog_end + 1);
    *kept = *bulk;
    parameters.costs.logged += sizeof *bulk;
    add_to_backlog(BULK, kept + 1);
}

void log_merge(void) {
    log_close_segment();
    merge_backlog();
    if (!parameters.always_logs)
        SYSCALL(madvise, backlog, sizeof backlog, MADV_DONTNEED);
}
