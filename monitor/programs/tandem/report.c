/* Writes asc-tandem's report, and exits. */
#include "report.h"

#include <stdarg.h>
#include <time.h>

#include "compare.h"

#define CALLS_AHEAD 16
#define MILLISECONDS_AHEAD 200

static struct json report;
static const struct source *source;
static uint64_t agreed;

void report_to(FILE *stream, const struct source *records) {
    report.stream = stream;
    source = records;
}

void report_progress(void) {
    agreed++;
}

static _Noreturn void end(enum outcome outcome) {
    json_end_object(&report);
    fflush(report.stream);
    _exit((int)outcome);
}

void abandon_run(const char *format, ...) {
    char message[ASC_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_begin_object(&report, NULL);
    json_string(&report, "error", message);
    end(ABANDONED);
}

void put_call(struct json *json, const char *key, const struct record *call) {
    static const char *const kinds[FIELD_KINDS] = {
        [FIELD_NUMBER] = "number", [FIELD_ADDRESS] = "address",       [FIELD_TOKEN] = "token",
        [FIELD_ROOM] = "room",     [FIELD_STRING] = "string",         [FIELD_BYTES] = "bytes",
        [FIELD_DATA] = "data",     [FIELD_UNREADABLE] = "unreadable",
    };
    if (!call)
        return json_null(json, key);
    json_begin_object(json, key);
    json_unsigned(json, "number", call->number);
    json_begin_array(json, "fields");
    for (const struct field *field = NULL; (field = next_field(call, field));) {
        json_begin_array(json, NULL);
        json_unsigned(json, NULL, field->argument);
        json_string(json, NULL, kinds[field->kind]);
        json_hex(json, NULL, field->bytes, field->size);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void begin_report(void) {
    json_begin_object(&report, NULL);
    json_unsigned(&report, "agreed", agreed);
}

static void begin_deviation(const struct rendezvous *rendezvous) {
    begin_report();
    json_unsigned(&report, "thread", rendezvous->thread);
    put_call(&report, "live", rendezvous->recorded);
    put_call(&report, "second", rendezvous->own);
}

/*
 * Returns whether the live program soon makes the second's call too. If so, the live program has an
 * extra call, and otherwise the second has.
 */
static bool comes_later(const struct rendezvous *rendezvous) {
    source->take();
    for (unsigned calls = 0, waited = 0; calls < CALLS_AHEAD && waited < MILLISECONDS_AHEAD;) {
        const struct record *record = source->peek(false);
        if (!record) {
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
            waited++;
            continue;
        }
        if (record->kind == FINISH)
            return false;
        if (record->kind == CALL && record->thread == rendezvous->thread) {
            if (are_same_call(record, rendezvous->own))
                return true;
            calls++;
        }
        source->take();
    }
    return false;
}

void report_deviation(const struct rendezvous *rendezvous) {
    begin_deviation(rendezvous);
    json_bool(&report, "comes_later", source && comes_later(rendezvous));
    end(DEVIATED);
}

void report_final_deviation(const struct rendezvous *rendezvous, const char *reason) {
    begin_deviation(rendezvous);
    json_string(&report, "reason", reason);
    end(DEVIATED);
}

void report_end(int status) {
    begin_report();
    json_signed(&report, "status", status);
    end(AGREED);
}
