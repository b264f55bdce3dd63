#include "streams.h"

#include <stdio.h>

#include "core/abi_x86_64.h"
#include "report.h"
#include "rewrites.h"
#include "tracer/restart.h"

#define LARGEST_LEAD (64 << 20)

struct bytes {
    char *start;
    size_t first, end;
};

struct stream {
    uint64_t process;
    uint32_t thread; /* that has last used it */
    int64_t fd;

    struct bytes unread;
    bool is_cut_short; /* the last live read got less than it had room for */
    bool has_outcome;  /* an end or an error comes after those bytes */
    int64_t outcome;

    struct bytes lead; /* what one side has written, and the other not yet */
    enum side leader;
    uint64_t agreed; /* the number of bytes before those */
    struct stream *next;
};

static struct stream *streams;
static struct draft answer;

static size_t length_of(const struct bytes *bytes) {
    return bytes->end - bytes->first;
}

static void append(struct bytes *bytes, const char *more, size_t size) {
    if (bytes->first > length_of(bytes)) {
        memmove(bytes->start, bytes->start + bytes->first, length_of(bytes));
        bytes->end -= bytes->first, bytes->first = 0;
    }
    bytes->start = resize(bytes->start, bytes->end + size, 1);
    memcpy(bytes->start + bytes->end, more, size);
    bytes->end += size;
}

static struct stream *stream_of(const struct meeting *meeting, const struct record *call) {
    int64_t fd = number_in(find_field(call, 0));
    struct stream *stream = streams;
    while (stream && (stream->process != meeting->process || stream->fd != fd))
        stream = stream->next;
    if (!stream) {
        *(stream = allocate(sizeof *stream)) =
            (struct stream){meeting->process, .fd = fd, .next = streams};
        streams = stream;
    }
    stream->thread = meeting->thread;
    return stream;
}

static const struct record *as_write(struct draft *draft, int64_t fd, const char *bytes,
                                     size_t size) {
    draft_begin(draft, CALL, 0)->number = ASC_NR_write;
    draft_add_number(draft, 0, FIELD_NUMBER, fd);
    draft_add(draft, 1, FIELD_DATA, bytes, size);
    return draft->record;
}

/* `bytes` are from the side that doesn't lead. */
static _Noreturn void disagree(const struct stream *stream, const char *bytes, size_t size) {
    struct draft drafts[2] = {0};
    const struct record *ahead = as_write(
        &drafts[0], stream->fd, stream->lead.start + stream->lead.first, length_of(&stream->lead));
    const struct record *behind = as_write(&drafts[1], stream->fd, bytes, size);
    char reason[128];
    snprintf(reason, sizeof reason, "what they write there differs, after %lu bytes in common",
             stream->agreed);
    bool is_live = stream->leader == LIVE;
    report_final_deviation(&(struct meeting){stream->process, stream->thread,
                                             is_live ? ahead : behind, is_live ? behind : ahead},
                           reason);
}

static void write_on(struct stream *stream, enum side side, const char *bytes, size_t size) {
    struct bytes *lead = &stream->lead;
    size_t common = side == stream->leader ? 0 : size < length_of(lead) ? size : length_of(lead);
    if (common && memcmp(lead->start + lead->first, bytes, common) != 0)
        disagree(stream, bytes, size);
    lead->first += common, stream->agreed += common;
    if (size > common)
        stream->leader = side, append(lead, bytes + common, size - common);
    if (length_of(lead) > LARGEST_LEAD && length_of(lead) > size)
        disagree(stream, "", 0);
}

static const struct record *answer_write(struct stream *stream, const struct field *data,
                                         bool is_more_coming) {
    if (is_more_coming && (stream->leader != LIVE || length_of(&stream->lead) < data->size))
        return NULL;
    write_on(stream, SECOND, data->bytes, data->size);
    draft_begin(&answer, RETURN, 0)->value = data->size;
    return answer.record;
}

static const struct record *answer_read(struct stream *stream, uint64_t room, bool is_more_coming) {
    size_t size = length_of(&stream->unread);
    bool is_all = stream->has_outcome || (size && (stream->is_cut_short || !is_more_coming));
    if (size < room && !is_all)
        return NULL;
    size = size < room ? size : room;
    bool is_outcome = !size && room;
    draft_begin(&answer, RETURN, 0)->value = is_outcome ? stream->outcome : (int64_t)size;
    draft_add(&answer, 1, FIELD_BYTES, size ? stream->unread.start + stream->unread.first : "",
              size);
    stream->unread.first += size, stream->has_outcome &= !is_outcome;
    return answer.record;
}

const struct record *streams_answer(const struct meeting *meeting, bool is_more_coming) {
    const struct field *field = stream_field(meeting->own);
    struct stream *stream = stream_of(meeting, meeting->own);
    return field->kind == FIELD_DATA
               ? answer_write(stream, field, is_more_coming)
               : answer_read(stream, (uint64_t)number_in(field), is_more_coming);
}

void streams_take(const struct meeting *meeting) {
    const struct field *field = stream_field(meeting->recorded),
                       *got = next_field(meeting->own, NULL);
    struct stream *stream = stream_of(meeting, meeting->recorded);
    int64_t result = meeting->own->value;
    if (field->kind == FIELD_DATA) {
        write_on(stream, LIVE, field->bytes,
                 result < 0             ? 0
                 : result < field->size ? (size_t)result
                                        : field->size);
    } else if (result > 0 && got) {
        append(&stream->unread, got->bytes, got->size);
        stream->is_cut_short = result < number_in(field), stream->has_outcome = false;
    } else if (!is_restart_code(result)) {
        stream->has_outcome = true, stream->outcome = result;
    }
}

static void drop(uint64_t process, int64_t fd, bool must_agree) {
    for (struct stream **link = &streams, *stream; (stream = *link);) {
        if (stream->process != process || (fd >= 0 && stream->fd != fd)) {
            link = &stream->next;
            continue;
        }
        if (must_agree && length_of(&stream->lead))
            disagree(stream, "", 0);
        *link = stream->next;
        free(stream->unread.start), free(stream->lead.start), free(stream);
    }
}

void streams_close(uint64_t process, int64_t fd) {
    drop(process, fd, true);
}

void streams_forget(uint64_t process) {
    drop(process, -1, false);
}
