/* Buffers each descriptor's bytes until the other program has read or written them too. */
#include "streams.h"

#include <stdio.h>

#include "base/array.h"
#include "base/list.h"
#include "core/abi_x86_64.h"
#include "report.h"
#include "rewrites.h"
#include "tracer/restart.h"

#define LARGEST_LEAD (64 << 20)

struct byte_queue {
    ARRAY_FIELDS(char);
    size_t first; /* The bytes before this index have been consumed. */
};

struct stream {
    uint64_t process;
    uint32_t thread; /* This thread was the last to use the stream. */
    int64_t fd;

    struct byte_queue unread; /* Only the live program has read these bytes so far. */
    bool is_cut_short;        /* The last live read got less than it had room for. */
    bool has_outcome;         /* The end of the file, or an error, follows the unread bytes. */
    int64_t outcome;

    struct byte_queue lead; /* Only the leader has written these bytes so far. */
    enum side leader;
    uint64_t agreed; /* Both programs have written this many bytes. */
    struct list_node node;
};

static struct list streams;
static struct draft answer;

static size_t length_of(const struct byte_queue *bytes) {
    return bytes->count - bytes->first;
}

static void append(struct byte_queue *bytes, const char *more, size_t size) {
    if (!size)
        return;
    if (bytes->first > length_of(bytes)) {
        memmove(bytes->items, bytes->items + bytes->first, length_of(bytes));
        bytes->count -= bytes->first;
        bytes->first = 0;
    }
    ARRAY_RESERVE(bytes, bytes->count + size);
    memcpy(bytes->items + bytes->count, more, size);
    bytes->count += size;
}

static struct stream *find_or_add(uint64_t process, int64_t fd) {
    FOR_EACH_IN_LIST (struct stream, stream, &streams, node)
        if (stream->process == process && stream->fd == fd)
            return stream;
    struct stream *stream = allocate(sizeof *stream);
    *stream = (struct stream){.process = process, .fd = fd};
    list_prepend(&streams, &stream->node);
    return stream;
}

static struct stream *stream_of(const struct rendezvous *rendezvous, const struct record *call) {
    struct stream *stream = find_or_add(rendezvous->process, number_in(find_field(call, 0)));
    stream->thread = rendezvous->thread;
    return stream;
}

static const struct record *as_write(struct draft *draft, int64_t fd, const char *bytes,
                                     size_t size) {
    draft_begin(draft, CALL, 0)->number = ASC_NR_write;
    draft_add_number(draft, 0, FIELD_NUMBER, fd);
    draft_add(draft, 1, FIELD_DATA, bytes, size);
    return draft->record;
}

/* Reports the leader's surplus and the other program's `bytes` as two writes that differ. */
static _Noreturn void disagree(const struct stream *stream, const char *bytes, size_t size) {
    static struct draft drafts[2];
    const struct record *ahead = as_write(
        &drafts[0], stream->fd, stream->lead.items + stream->lead.first, length_of(&stream->lead));
    const struct record *behind = as_write(&drafts[1], stream->fd, bytes, size);
    char reason[128];
    snprintf(reason, sizeof reason, "what they write there differs, after %lu bytes in common",
             stream->agreed);
    bool is_live = stream->leader == LIVE;
    report_final_deviation(&(struct rendezvous){.process = stream->process,
                                                .thread = stream->thread,
                                                .recorded = is_live ? ahead : behind,
                                                .own = is_live ? behind : ahead},
                           reason);
}

static void write_on(struct stream *stream, enum side side, const char *bytes, size_t size) {
    struct byte_queue *lead = &stream->lead;
    size_t common = side == stream->leader ? 0 : size < length_of(lead) ? size : length_of(lead);
    if (common && memcmp(lead->items + lead->first, bytes, common) != 0)
        disagree(stream, bytes, size);
    lead->first += common;
    stream->agreed += common;
    if (size > common) {
        stream->leader = side;
        append(lead, bytes + common, size - common);
    }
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
    draft_add(&answer, 1, FIELD_BYTES, size ? stream->unread.items + stream->unread.first : "",
              size);
    stream->unread.first += size;
    stream->has_outcome &= !is_outcome;
    return answer.record;
}

const struct record *streams_answer(const struct rendezvous *rendezvous, bool is_more_coming) {
    const struct field *field = stream_field(rendezvous->own);
    struct stream *stream = stream_of(rendezvous, rendezvous->own);
    return field->kind == FIELD_DATA
               ? answer_write(stream, field, is_more_coming)
               : answer_read(stream, (uint64_t)number_in(field), is_more_coming);
}

void streams_take(const struct rendezvous *rendezvous) {
    const struct field *field = stream_field(rendezvous->recorded),
                       *got = next_field(rendezvous->own, NULL);
    struct stream *stream = stream_of(rendezvous, rendezvous->recorded);
    int64_t result = rendezvous->own->value;
    if (field->kind == FIELD_DATA) {
        write_on(stream, LIVE, field->bytes,
                 result < 0             ? 0
                 : result < field->size ? (size_t)result
                                        : field->size);
    } else if (result > 0 && got) {
        append(&stream->unread, got->bytes, got->size);
        stream->is_cut_short = result < number_in(field);
        stream->has_outcome = false;
    } else if (!is_restart_code(result)) {
        stream->has_outcome = true;
        stream->outcome = result;
    }
}

static void drop(uint64_t process, int64_t fd, bool must_agree) {
    FOR_EACH_IN_LIST_SAFE (struct stream, stream, &streams, node) {
        if (stream->process != process || (fd >= 0 && stream->fd != fd))
            continue;
        if (must_agree && length_of(&stream->lead))
            disagree(stream, "", 0);
        list_remove(&streams, &stream->node);
        ARRAY_FREE(&stream->unread);
        ARRAY_FREE(&stream->lead);
        free(stream);
    }
}

void streams_close(uint64_t process, int64_t fd) {
    drop(process, fd, true);
}

void streams_forget(uint64_t process) {
    drop(process, -1, false);
}
