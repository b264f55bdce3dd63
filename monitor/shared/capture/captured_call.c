/* Walks a system call's arguments, guided by their types in types.h. */
#include "captured_call.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "significance.h"
#include "tracer/tracee.h"
#include "types.h"

/* This is the kernel's limit on one argument of an exec. */
#define LONGEST_STRING (128 << 10)
#define LARGEST_INPUT (1u << 30)
#define LARGEST_STRUCTURES (16 << 20)

struct walk {
    struct captured_call *captured;
    struct draft *draft;
    int tid;
    unsigned argument;
    uint64_t arguments[6]; /* The bits that the kernel ignores are cleared. */
};

/* The tracer's copy of a structure, and the structure's address in the thread. */
struct structure_copy {
    const char *bytes;
    uint64_t address;
};

static void walk_word(struct walk *walk, const struct type *type, uint64_t word,
                      struct structure_copy parent);

static uint64_t load(const char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size < sizeof word ? size : sizeof word);
    return word;
}

static int64_t sign_extended(uint64_t word, size_t size) {
    unsigned spare = 64 - 8 * (unsigned)size;
    return (int64_t)(word << spare) >> spare;
}

static void note_input(struct walk *walk, uint64_t address, const void *bytes, size_t size) {
    if (size && walk->captured->on_input)
        walk->captured->on_input(walk->captured, address, bytes, size);
}

static bool fetch(struct walk *walk, uint64_t address, void *bytes, size_t size) {
    if (!size || tracee_read_memory(walk->tid, address, bytes, size)) {
        note_input(walk, address, bytes, size);
        return true;
    }
    walk->captured->is_inaccessible |= errno == EPERM;
    return false;
}

static void add_unreadable(struct walk *walk) {
    draft_add(walk->draft, walk->argument, FIELD_UNREADABLE, NULL, 0);
}

static void add_bytes(struct walk *walk, enum field_kind kind, uint64_t address, uint64_t size) {
    struct draft *draft = walk->draft;
    if (kind != FIELD_DATA || !draft_last(draft, walk->argument, kind))
        draft_add(draft, walk->argument, kind, NULL, 0);
    size_t room = draft->record->size < LARGEST_INPUT ? LARGEST_INPUT - draft->record->size : 0;
    size = size < room ? size : room;
    if (!fetch(walk, address, draft_extend(draft, size), size)) {
        draft_retract(draft, size);
        add_unreadable(walk);
    }
}

static void add_string(struct walk *walk, uint64_t address) {
    static char text[LONGEST_STRING];
    int error = tracee_read_string(walk->tid, address, text, sizeof text);
    walk->captured->is_inaccessible |= error == EPERM;
    if (error)
        return add_unreadable(walk);
    note_input(walk, address, text, strlen(text) + 1);
    draft_add(walk->draft, walk->argument, FIELD_STRING, text, strlen(text));
}

static void add_strings(struct walk *walk, uint64_t list) {
    for (uint64_t address; walk->draft->record->size < LARGEST_INPUT; list += sizeof address) {
        if (!fetch(walk, list, &address, sizeof address))
            return add_unreadable(walk);
        if (!address)
            return;
        add_string(walk, address);
    }
}

/* Leaves out the bytes that the address's family doesn't use. */
static void add_socket_address(struct walk *walk, uint64_t at, uint64_t size) {
    struct sockaddr_storage address = {0};
    if (size > sizeof address || !fetch(walk, at, &address, size))
        return add_unreadable(walk);
    const char *path = ((struct sockaddr_un *)&address)->sun_path;
    size_t start = offsetof(struct sockaddr_un, sun_path);
    if (address.ss_family == AF_UNIX && *path)
        size = start + strnlen(path, size - start);
    else if (address.ss_family == AF_INET)
        size = offsetof(struct sockaddr_in, sin_zero);
    else if (address.ss_family == AF_UNSPEC)
        size = sizeof address.ss_family;
    draft_add(walk->draft, walk->argument, FIELD_BYTES, &address, size);
}

/* Adds each message of ancillary data, without the padding between them. */
static void add_control(struct walk *walk, uint64_t address, uint64_t size) {
    for (struct cmsghdr header; size >= sizeof header;) {
        if (!fetch(walk, address, &header, sizeof header) || header.cmsg_len < sizeof header ||
            header.cmsg_len > size)
            return add_unreadable(walk);
        add_bytes(walk, FIELD_BYTES, address, header.cmsg_len);
        uint64_t step = CMSG_ALIGN(header.cmsg_len) < size ? CMSG_ALIGN(header.cmsg_len) : size;
        address += step;
        size -= step;
    }
}

/* The result is valid until the next buffer is added. */
static struct output_buffer *add_output_buffer(struct walk *walk, uint64_t address,
                                               uint64_t capacity) {
    struct captured_call *captured = walk->captured;
    ARRAY_APPEND(&captured->outputs, (struct output_buffer){
                                         .address = address,
                                         .capacity = address ? capacity : 0,
                                         .amount = WHOLE_BUFFER,
                                         .unit = 1,
                                         .token_at = -1,
                                         .argument = (uint8_t)walk->argument,
                                     });
    return &captured->outputs.items[captured->outputs.count - 1];
}

static void walk_structure(struct walk *walk, const struct type *type,
                           struct structure_copy structure) {
    for (const struct type *field = type->members; field < type->members + type->count; field++) {
        struct structure_copy inner = {.bytes = structure.bytes + field->offset,
                                       .address = structure.address + field->offset};
        if (field->kind == STRUCTURE)
            walk_structure(walk, field, inner);
        else if (field->kind == STRING)
            draft_add(walk->draft, walk->argument, FIELD_STRING, inner.bytes,
                      strnlen(inner.bytes, field->extent));
        else
            walk_word(walk, field, load(inner.bytes, field->extent), structure);
        if (field->is_written)
            add_output_buffer(walk, inner.address, field->extent);
    }
}

static void add_structures(struct walk *walk, const struct type *type, uint64_t address,
                           uint64_t size) {
    SCOPED_MEMORY char *bytes = size <= LARGEST_STRUCTURES ? allocate(size + 1) : NULL;
    if (!bytes || !fetch(walk, address, bytes, size))
        return add_unreadable(walk);
    for (size_t at = 0; at < size; at += type->size)
        walk_structure(walk, type,
                       (struct structure_copy){.bytes = bytes + at, .address = address + at});
}

static void add_input(struct walk *walk, const struct type *element, uint64_t address,
                      uint64_t size) {
    switch (element->kind) {
    case DATA:
        return add_bytes(walk, FIELD_DATA, address, size);
    case STRING:
        return add_string(walk, address);
    case STRINGS:
        return add_strings(walk, address);
    case SOCKADDR:
        return add_socket_address(walk, address, size);
    case CONTROL:
        return add_control(walk, address, size);
    default:
        return element->count ? add_structures(walk, element, address, size)
                              : add_bytes(walk, FIELD_BYTES, address, size);
    }
}

static void add_output(struct walk *walk, const struct type *type, uint64_t address, uint64_t size,
                       struct structure_copy parent) {
    const struct bound *bound = &type->bound;
    const struct type *element = type->members;
    struct output_buffer *output = add_output_buffer(walk, address, size);
    output->may_be_overlong = bound->source == BY_SETS;
    output->unit = element->size ? element->size : 1;
    output->amount = bound->uses_result                                 ? SIZED_BY_RESULT
                     : bound->source == BY_POINTEE || bound->is_written ? SIZED_BY_LENGTH
                                                                        : WHOLE_BUFFER;
    output->length_at =
        bound->source == BY_POINTEE ? walk->arguments[bound->at] : parent.address + bound->at;
    for (uint32_t i = 0; i < element->count; i++)
        if (element->members[i].kind == TOKEN)
            output->token_at = (int)element->members[i].offset;
    output->is_stream = element->kind == DATA;
    if (!output->is_stream)
        return;
    /* The buffers of a scattered read share one field, which holds the sum of their sizes. */
    struct field *room = draft_last(walk->draft, walk->argument, FIELD_ROOM);
    int64_t sum = (int64_t)((uint64_t)number_in(room) + size);
    output->continues = room != NULL;
    if (room)
        memcpy(room->bytes, &sum, sizeof sum);
    else
        draft_add_number(walk->draft, walk->argument, FIELD_ROOM, sum);
}

/*
 * If the kernel doesn't know a capability header's version, the call fails, and the kernel writes
 * its own version into the header.
 */
static uint64_t size_by_version(struct walk *walk, uint64_t header) {
    uint32_t version = 0;
    fetch(walk, header, &version, sizeof version);
    size_t size = size_of_capability_sets(version);
    walk->captured->outputs.items[0].is_written_on_failure = !size;
    return size;
}

static uint64_t count_of(struct walk *walk, const struct bound *bound,
                         struct structure_copy parent) {
    const uint64_t *arguments = walk->arguments;
    uint32_t pointee = 0;
    switch (bound->source) {
    case BY_ARGUMENT:
        return load((const char *)&arguments[bound->at], bound->size);
    case BY_FIELD:
        return load(parent.bytes + bound->at, bound->size);
    case BY_POINTEE:
        return arguments[bound->at] && fetch(walk, arguments[bound->at], &pointee, sizeof pointee)
                   ? pointee
                   : 0;
    case BY_SETS:
        return size_by_version(walk, arguments[bound->at]);
    case BY_BITS:
        return ((uint32_t)arguments[bound->at] + 63ull) / 64 * sizeof(uint64_t);
    default:
        return bound->at;
    }
}

static void walk_pointer(struct walk *walk, const struct type *type, uint64_t address,
                         struct structure_copy parent) {
    const struct type *element = type->members;
    uint64_t count = count_of(walk, &type->bound, parent);
    uint64_t size = (count < UINT32_MAX ? count : UINT32_MAX) * (element->size ? element->size : 1);
    /* A stream's address is not recorded, since an empty buffer may point anywhere. */
    if (element->kind != DATA && (!address || type->direction == OUT))
        draft_add_number(walk->draft, walk->argument, FIELD_ADDRESS, address ? 2 : 0);
    if (type->direction & IN && (address || element->kind == DATA))
        add_input(walk, element, address, size);
    if (type->direction & OUT)
        add_output(walk, type, address, size, parent);
}

static void walk_word(struct walk *walk, const struct type *type, uint64_t word,
                      struct structure_copy parent) {
    switch (type->kind) {
    case NUMBER:
        return draft_add_number(walk->draft, walk->argument, FIELD_NUMBER,
                                sign_extended(word, type->size));
    case OPAQUE:
    case HANDLER:
        return draft_add_number(walk->draft, walk->argument, FIELD_ADDRESS,
                                word < 2 ? (int64_t)word : 2);
    case TOKEN:
        return draft_add_number(walk->draft, walk->argument, FIELD_TOKEN, (int64_t)word);
    case POINTER:
        return walk_pointer(walk, type, word, parent);
    case SWITCH:
        for (uint32_t i = 0; i < type->count; i++)
            if (type->members[i].key == ANY_OTHER ||
                type->members[i].key == (uint32_t)walk->arguments[type->bound.at])
                return walk_word(walk, &type->members[i], word, parent);
        walk->captured->unknown_request = (int)type->bound.at;
        return;
    default:
        return;
    }
}

/*
 * Adds a socket filter's instructions. Both the level and the option select this type, which a
 * switch in structures.txt can't express.
 */
static void add_filter_program(struct walk *walk) {
    struct sock_fprog program;
    walk->argument = 3;
    if ((uint32_t)walk->arguments[4] == sizeof program &&
        fetch(walk, walk->arguments[3], &program, sizeof program))
        add_bytes(walk, FIELD_BYTES, (uint64_t)program.filter,
                  program.len * sizeof *program.filter);
}

void capture_call(struct captured_call *captured, int tid, uint32_t thread,
                  const struct asc_call *call) {
    captured->call = *call;
    captured->outputs.count = 0;
    captured->unknown_request = -1;
    captured->is_inaccessible = false;
    draft_begin(&captured->inputs, CALL, thread)->number = call->number;
    struct walk walk = {.captured = captured, .draft = &captured->inputs, .tid = tid};
    for (unsigned i = 0; i < ASC_COUNT(call->arguments); i++)
        walk.arguments[i] = call->arguments[i] & significant_bits(call->number, i, call->arguments);
    for (; walk.argument < ASC_COUNT(call->arguments); walk.argument++)
        walk_word(&walk, &signature_of(call->number)->arguments[walk.argument],
                  walk.arguments[walk.argument], (struct structure_copy){0});
    if (attaches_socket_filter(call->number, call->arguments))
        add_filter_program(&walk);
}

void captured_call_free(struct captured_call *captured) {
    draft_free(&captured->inputs);
    ARRAY_FREE(&captured->outputs);
}
