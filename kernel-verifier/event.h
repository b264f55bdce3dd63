/* Words for a refusal. The reporter and the tracer share them, so both explain alike. */
#pragma once

#include "check.h"
#include "text.h"

/* Holds any event, since each text in it is cut to length. */
#define ASC_EVENT_SIZE 2048

enum asc_action { ASC_KILLED, ASC_FAILED, ASC_AUDITED };

struct asc_event {
    struct asc_call call;
    enum asc_verdict violation;
    enum asc_action action;
    const char *program;
    const char *object; /* that holds the site, or NULL */
    uint64_t object_bias;
    uint64_t time;
    uint32_t pid;
};

void asc_put_event_line(struct asc_text *text, const struct asc_event *event);
void asc_put_event_json(struct asc_text *text, const struct asc_event *event);
