#include "canonical.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "core/abi_x86_64.h"
#include "shared/capture/significance.h"
#include "shared/capture/types.h"

#define ARGUMENTS 6
#define LONGEST_THREAD_NAME 15

/* One field on its way into the canonical record. */
struct piece {
    const struct record *call;
    const uint64_t *arguments;
    const struct field *field, *previous; /* of the same argument, or NULL */
    unsigned index;                       /* among that argument's fields */
    char *bytes;                          /* the copy, which may be changed and shortened */
    size_t size;
};

/* A pointer to bytes counts as 1. */
static void read_arguments(const struct record *call, uint64_t arguments[ARGUMENTS]) {
    for (unsigned position = 0; position < ARGUMENTS; position++) {
        const struct field *field = find_field(call, position);
        arguments[position] = field && field->kind > FIELD_ROOM ? 1 : (uint64_t)number_in(field);
    }
}

/* Not openat2's, which RESOLVE_IN_ROOT makes the root of an absolute path. */
static bool is_dirfd(uint32_t number, unsigned position) {
    switch (number) {
    case ASC_NR_renameat:
    case ASC_NR_renameat2:
    case ASC_NR_linkat:
        return position == 0 || position == 2;
    case ASC_NR_symlinkat:
        return position == 1;
    case ASC_NR_openat:
    case ASC_NR_mkdirat:
    case ASC_NR_mknodat:
    case ASC_NR_unlinkat:
    case ASC_NR_readlinkat:
    case ASC_NR_fchownat:
    case ASC_NR_fchmodat:
    case ASC_NR_fchmodat2:
    case ASC_NR_futimesat:
    case ASC_NR_utimensat:
    case ASC_NR_newfstatat:
    case ASC_NR_statx:
    case ASC_NR_faccessat:
    case ASC_NR_faccessat2:
    case ASC_NR_execveat:
        return position == 0;
    default:
        return false;
    }
}

static bool is_absolute(const struct field *path) {
    return path && path->kind == FIELD_STRING && path->size > 0 && path->bytes[0] == '/';
}

static void clear(struct piece *piece, size_t start, size_t end) {
    if (start < piece->size)
        memset(piece->bytes + start, 0, (end < piece->size ? end : piece->size) - start);
}

static void cut(struct piece *piece, size_t size) {
    piece->size = size < piece->size ? size : piece->size;
}

/* Clears the padding of the address at `start`, and returns the size that its family has. */
static size_t tidy_address(struct piece *piece, size_t start) {
    struct sockaddr_ll address = {0};
    size_t size = piece->size - start;
    memcpy(&address, piece->bytes + start, size < sizeof address ? size : sizeof address);
    switch (address.sll_family) {
    case AF_INET:
        return offsetof(struct sockaddr_in, sin_zero);
    case AF_INET6:
        return sizeof(struct sockaddr_in6);
    case AF_NETLINK:
        clear(piece, start + offsetof(struct sockaddr_nl, nl_pad),
              start + offsetof(struct sockaddr_nl, nl_pid));
        return sizeof(struct sockaddr_nl);
    case AF_PACKET:
        clear(piece, start + offsetof(struct sockaddr_ll, sll_hatype),
              start + offsetof(struct sockaddr_ll, sll_halen));
        /* bind reads no hardware address, but a send may read more than `sll_halen` says. */
        if (piece->call->number != ASC_NR_bind)
            return size;
        clear(piece, start + offsetof(struct sockaddr_ll, sll_halen), piece->size);
        return sizeof address;
    default:
        return size;
    }
}

static bool is_socket_address(const struct piece *piece) {
    uint32_t number = piece->call->number;
    const struct type *type = &signature_of(number)->arguments[piece->field->argument];
    /* In a message, it follows the data. */
    if (number == ASC_NR_sendmsg || number == ASC_NR_sendmmsg)
        return piece->previous && piece->previous->kind == FIELD_DATA;
    return type->kind == POINTER && type->members->kind == SOCKADDR;
}

/* An interface's index, padding, and one or two addresses. */
static void tidy_multicast_request(struct piece *piece) {
    size_t first = offsetof(struct group_req, gr_group), step = sizeof(struct sockaddr_storage);
    clear(piece, sizeof(uint32_t), first);
    for (size_t at = first; at + step <= piece->size; at += step)
        clear(piece, at + tidy_address(piece, at), at + step);
}

static void tidy_socket_option(struct piece *piece) {
    int level = (int)piece->arguments[1], option = (int)piece->arguments[2];
    /* Padding and an address follow the count. Their size stays, since the kernel checks it. */
    if (attaches_socket_filter(piece->call->number, piece->arguments) && piece->index == 0)
        clear(piece, sizeof(unsigned short), piece->size);
    else if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && option >= MCAST_JOIN_GROUP &&
             option <= MCAST_LEAVE_SOURCE_GROUP)
        tidy_multicast_request(piece);
}

static void tidy_times(struct piece *piece) {
    for (struct timespec *time = (void *)piece->bytes;
         (char *)(time + 1) <= piece->bytes + piece->size; time++)
        if (time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT)
            time->tv_sec = 0;
}

static void tidy_descriptor_set(struct piece *piece, uint32_t count) {
    if (count / 8 < piece->size)
        piece->bytes[count / 8] &= (char)((1 << count % 8) - 1);
    clear(piece, (size_t)count / 8 + 1, piece->size);
}

static void tidy_capability_sets(struct piece *piece) {
    const struct field *header = find_field(piece->call, 0);
    cut(piece, size_of_capability_sets((uint32_t)number_in(header)));
}

static void tidy_bytes(struct piece *piece) {
    uint32_t number = piece->call->number;
    unsigned position = piece->field->argument;
    if (is_socket_address(piece))
        cut(piece, tidy_address(piece, 0));
    else if (number == ASC_NR_setsockopt)
        tidy_socket_option(piece);
    else if (number == ASC_NR_utimensat)
        tidy_times(piece);
    else if ((number == ASC_NR_select || number == ASC_NR_pselect6) && position <= 3)
        tidy_descriptor_set(piece, (uint32_t)piece->arguments[0]);
    else if (number == ASC_NR_capset && position == 1)
        tidy_capability_sets(piece);
}

static int64_t member_of(const struct piece *piece, unsigned index) {
    const struct field *field = find_field(piece->call, piece->field->argument);
    while (field && index--)
        field = next_field_of(piece->call, field, piece->field->argument);
    return number_in(field);
}

/* A structure's members come in the order of structures.txt. */
static bool is_unused_member(const struct piece *piece) {
    unsigned position = piece->field->argument, index = piece->index;
    switch (piece->call->number) {
    case ASC_NR_poll:
    case ASC_NR_ppoll: /* The events of a negative descriptor. */
        return position == 0 && index % 2 && number_in(piece->previous) < 0;
    case ASC_NR_sigaltstack: /* The size of no stack. */
        return position == 0 && index == 1 && member_of(piece, 0) & SS_DISABLE;
    case ASC_NR_timer_create: /* The value and the signal, if none is sent. */
        return position == 1 && index < 2 && member_of(piece, 2) == SIGEV_NONE;
    case ASC_NR_rt_sigaction: /* The mask and the flags of no handler. SIGCHLD has other flags. */
        return position == 1 && member_of(piece, 0) <= (int64_t)SIG_IGN &&
               (index == 2 || (index == 1 && piece->arguments[0] != SIGCHLD));
    case ASC_NR_recvmsg: /* The length of a null buffer. */
        return position == 1 && piece->field->kind == FIELD_NUMBER && piece->previous &&
               piece->previous->kind == FIELD_ADDRESS && !number_in(piece->previous);
    default:
        return false;
    }
}

static void tidy_number(struct piece *piece, uint64_t bits) {
    int64_t value = (int64_t)((uint64_t)number_in(piece->field) & bits);
    /* Its size need only be positive. */
    if (piece->call->number == ASC_NR_epoll_create)
        value = value > 0;
    memcpy(piece->bytes, &value, sizeof value);
}

static void add_argument(struct draft *draft, struct piece piece, unsigned position) {
    uint32_t number = piece.call->number;
    uint64_t bits = significant_bits(number, position, piece.arguments);
    if (!bits || (is_dirfd(number, position) && is_absolute(find_field(piece.call, position + 1))))
        return;
    for (; (piece.field = next_field_of(piece.call, piece.previous, position));
         piece.previous = piece.field, piece.index++) {
        const struct field *field = piece.field;
        if (is_unused_member(&piece))
            continue;
        piece.bytes =
            draft_add(draft, position, field->kind, field->bytes, piece.size = field->size);
        if (field->kind == FIELD_NUMBER)
            tidy_number(&piece, bits);
        else if (field->kind == FIELD_BYTES)
            tidy_bytes(&piece);
        else if (number == ASC_NR_prctl && piece.arguments[0] == PR_SET_NAME &&
                 field->kind == FIELD_STRING)
            cut(&piece, LONGEST_THREAD_NAME);
        draft_retract(draft, field->size - piece.size);
    }
}

const struct record *canonical_call(struct draft *draft, const struct record *call) {
    uint64_t arguments[ARGUMENTS];
    read_arguments(call, arguments);
    draft_begin(draft, CALL, call->thread)->number = call->number;
    for (unsigned position = 0; position < ARGUMENTS; position++)
        add_argument(draft, (struct piece){.call = call, .arguments = arguments}, position);
    return draft->record;
}

bool may_have_filter_program(const struct record *call) {
    uint64_t arguments[ARGUMENTS];
    read_arguments(call, arguments);
    return attaches_socket_filter(call->number, arguments);
}
