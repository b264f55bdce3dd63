#include "report.h"

#include <stdarg.h>
#include <time.h>

#include "compare.h"
#include "core/text.h"

#define CALLS_AHEAD 16
#define MILLISECONDS_AHEAD 200

static FILE *report;
static const struct source *source;
static uint64_t agreed;

void report_to(FILE *stream, const struct source *records) {
    report = stream, source = records;
}

void report_progress(void) {
    agreed++;
}

static _Noreturn void end(enum ending ending) {
    fputs("}\n", report);
    fflush(report);
    _exit((int)ending);
}

void abandon_run(const char *format, ...) {
    char raw[ASC_MESSAGE_SIZE], escaped[6 * ASC_MESSAGE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    asc_put_escaped(&ASC_TEXT(escaped), raw, sizeof escaped - 1);
    fprintf(report, "{\"error\": \"%s\"", escaped);
    end(ABANDONED);
}

void put_call(FILE *stream, const struct record *call) {
    static const char *const kinds[FIELD_KINDS] = {"number", "address", "token", "room",
                                                   "string", "bytes",   "data",  "unreadable"};
    if (!call)
        return (void)fputs("null", stream);
    fprintf(stream, "{\"number\": %u, \"fields\": [", call->number);
    for (const struct field *field = NULL, *first = next_field(call, NULL);
         (field = next_field(call, field));) {
        fprintf(stream, "%s[%u, \"%s\", \"", field == first ? "" : ", ", field->argument,
                kinds[field->kind]);
        for (size_t i = 0; i < field->size; i++) {
            putc_unlocked("0123456789abcdef"[(uint8_t)field->bytes[i] >> 4], stream);
            putc_unlocked("0123456789abcdef"[field->bytes[i] & 15], stream);
        }
        fputs("\"]", stream);
    }
    fputs("]}", stream);
}

static void put_meeting(const struct meeting *meeting) {
    fprintf(report, "{\"agreed\": %lu, \"thread\": %u, \"live\": ", agreed, meeting->thread);
    put_call(report, meeting->recorded);
    fputs(", \"second\": ", report);
    put_call(report, meeting->own);
}

/* If so, the live side has a call more; if not, the second has. */
static bool comes_later(const struct meeting *meeting) {
    source->take();
    for (unsigned calls = 0, waited = 0; calls < CALLS_AHEAD && waited < MILLISECONDS_AHEAD;) {
        const struct record *record = source->peek(false);
        if (!record) {
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL), waited++;
            continue;
        }
        if (record->kind == FINISH)
            return false;
        if (record->kind == CALL && record->thread == meeting->thread &&
            (calls++, are_same_call(record, meeting->own)))
            return true;
        source->take();
    }
    return false;
}

void report_deviation(const struct meeting *meeting) {
    put_meeting(meeting);
    fprintf(report, ", \"comes_later\": %s", source && comes_later(meeting) ? "true" : "false");
    end(DEVIATED);
}

void report_final_deviation(const struct meeting *meeting, const char *reason) {
    put_meeting(meeting);
    fprintf(report, ", \"reason\": \"%s\"", reason);
    end(DEVIATED);
}

void report_end(int status) {
    fprintf(report, "{\"agreed\": %lu, \"status\": %d", agreed, status);
    end(AGREED);
}
