/* Lists the padding and the unused members in system calls' structures, and removes them. */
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

/* One field that is being copied into the canonical record. */
struct field_copy {
    const struct record *call;
    const uint64_t *arguments;
    /* `previous` is the same argument's previous field, or NULL. */
    const struct field *field, *previous;
    unsigned index; /* This is the field's position among that argument's fields. */
    char *bytes;    /* This copy of the content may be changed and shortened. */
    size_t size;
};

/*
 * Rebuilds the arguments from the fields. A pointer to bytes becomes 1, since only its being
 * non-null matters.
 */
static void read_arguments(const struct record *call, uint64_t arguments[ARGUMENTS]) {
    for (unsigned position = 0; position < ARGUMENTS; position++) {
        const struct field *field = find_field(call, position);
        arguments[position] = field && field->kind > FIELD_ROOM ? 1 : (uint64_t)number_in(field);
    }
}

/*
 * Returns whether the argument is a dirfd that an absolute path makes needless. That is not so for
 * openat2, where RESOLVE_IN_ROOT makes the dirfd the root.
 */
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

static void clear(struct field_copy *copy, size_t start, size_t end) {
    if (start < copy->size)
        memset(copy->bytes + start, 0, (end < copy->size ? end : copy->size) - start);
}

static void cut(struct field_copy *copy, size_t size) {
    copy->size = size < copy->size ? size : copy->size;
}

/* Clears the padding of the address at `start`, and returns the size that its family has. */
static size_t normalize_address(struct field_copy *copy, size_t start) {
    struct sockaddr_ll address = {0};
    size_t size = copy->size - start;
    memcpy(&address, copy->bytes + start, size < sizeof address ? size : sizeof address);
    switch (address.sll_family) {
    case AF_INET:
        return offsetof(struct sockaddr_in, sin_zero);
    case AF_INET6:
        return sizeof(struct sockaddr_in6);
    case AF_NETLINK:
        clear(copy, start + offsetof(struct sockaddr_nl, nl_pad),
              start + offsetof(struct sockaddr_nl, nl_pid));
        return sizeof(struct sockaddr_nl);
    case AF_PACKET:
        clear(copy, start + offsetof(struct sockaddr_ll, sll_hatype),
              start + offsetof(struct sockaddr_ll, sll_halen));
        /* bind reads no hardware address, but a send may read more than `sll_halen` says. */
        if (copy->call->number != ASC_NR_bind)
            return size;
        clear(copy, start + offsetof(struct sockaddr_ll, sll_halen), copy->size);
        return sizeof address;
    default:
        return size;
    }
}

static bool is_socket_address(const struct field_copy *copy) {
    uint32_t number = copy->call->number;
    const struct type *type = &signature_of(number)->arguments[copy->field->argument];
    /* In a message's record, the address is the field after the data. */
    if (number == ASC_NR_sendmsg || number == ASC_NR_sendmmsg)
        return copy->previous && copy->previous->kind == FIELD_DATA;
    return type->kind == POINTER && type->members->kind == SOCKADDR;
}

/* A multicast request has an interface's index, padding, and one or two addresses. */
static void normalize_multicast_request(struct field_copy *copy) {
    size_t first = offsetof(struct group_req, gr_group), step = sizeof(struct sockaddr_storage);
    clear(copy, sizeof(uint32_t), first);
    for (size_t at = first; at + step <= copy->size; at += step)
        clear(copy, at + normalize_address(copy, at), at + step);
}

static void normalize_socket_option(struct field_copy *copy) {
    int level = (int)copy->arguments[1], option = (int)copy->arguments[2];
    /*
     * In a sock_fprog, padding and a pointer follow the count. They are cleared and not cut off,
     * since the kernel checks the size.
     */
    if (attaches_socket_filter(copy->call->number, copy->arguments) && copy->index == 0)
        clear(copy, sizeof(unsigned short), copy->size);
    else if ((level == IPPROTO_IP || level == IPPROTO_IPV6) && option >= MCAST_JOIN_GROUP &&
             option <= MCAST_LEAVE_SOURCE_GROUP)
        normalize_multicast_request(copy);
}

static void normalize_times(struct field_copy *copy) {
    for (struct timespec *time = (void *)copy->bytes;
         (char *)(time + 1) <= copy->bytes + copy->size; time++)
        if (time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT)
            time->tv_sec = 0;
}

static void normalize_descriptor_set(struct field_copy *copy, uint32_t count) {
    if (count / 8 < copy->size)
        copy->bytes[count / 8] &= (char)((1 << count % 8) - 1);
    clear(copy, (size_t)count / 8 + 1, copy->size);
}

static void normalize_capability_sets(struct field_copy *copy) {
    const struct field *header = find_field(copy->call, 0);
    cut(copy, size_of_capability_sets((uint32_t)number_in(header)));
}

static void normalize_bytes(struct field_copy *copy) {
    uint32_t number = copy->call->number;
    unsigned position = copy->field->argument;
    if (is_socket_address(copy))
        cut(copy, normalize_address(copy, 0));
    else if (number == ASC_NR_setsockopt)
        normalize_socket_option(copy);
    else if (number == ASC_NR_utimensat)
        normalize_times(copy);
    else if ((number == ASC_NR_select || number == ASC_NR_pselect6) && position <= 3)
        normalize_descriptor_set(copy, (uint32_t)copy->arguments[0]);
    else if (number == ASC_NR_capset && position == 1)
        normalize_capability_sets(copy);
}

static int64_t member_of(const struct field_copy *copy, unsigned index) {
    const struct field *field = find_field(copy->call, copy->field->argument);
    while (field && index--)
        field = next_field_of(copy->call, field, copy->field->argument);
    return number_in(field);
}

/* A structure's members come in the order of structures.txt. */
static bool is_unused_member(const struct field_copy *copy) {
    unsigned position = copy->field->argument, index = copy->index;
    switch (copy->call->number) {
    case ASC_NR_poll:
    case ASC_NR_ppoll: /* poll ignores the events of a negative descriptor. */
        return position == 0 && index % 2 && number_in(copy->previous) < 0;
    case ASC_NR_sigaltstack: /* A disabled stack has no size. */
        return position == 0 && index == 1 && member_of(copy, 0) & SS_DISABLE;
    /* A timer that sends no signal ignores the value and the signal. */
    case ASC_NR_timer_create:
        return position == 1 && index < 2 && member_of(copy, 2) == SIGEV_NONE;
    /* Without a handler, the mask and the flags are unused, except for SIGCHLD's flags. */
    case ASC_NR_rt_sigaction:
        return position == 1 && member_of(copy, 0) <= (int64_t)SIG_IGN &&
               (index == 2 || (index == 1 && copy->arguments[0] != SIGCHLD));
    case ASC_NR_recvmsg: /* A null buffer has no length. */
        return position == 1 && copy->field->kind == FIELD_NUMBER && copy->previous &&
               copy->previous->kind == FIELD_ADDRESS && !number_in(copy->previous);
    default:
        return false;
    }
}

static void normalize_number(struct field_copy *copy, uint64_t bits) {
    int64_t value = (int64_t)((uint64_t)number_in(copy->field) & bits);
    /* epoll_create only checks that its size is positive. */
    if (copy->call->number == ASC_NR_epoll_create)
        value = value > 0;
    memcpy(copy->bytes, &value, sizeof value);
}

static void add_argument(struct draft *draft, struct field_copy copy, unsigned position) {
    uint32_t number = copy.call->number;
    uint64_t bits = significant_bits(number, position, copy.arguments);
    if (!bits || (is_dirfd(number, position) && is_absolute(find_field(copy.call, position + 1))))
        return;
    for (; (copy.field = next_field_of(copy.call, copy.previous, position));
         copy.previous = copy.field, copy.index++) {
        const struct field *field = copy.field;
        if (is_unused_member(&copy))
            continue;
        copy.size = field->size;
        copy.bytes = draft_add(draft, position, field->kind, field->bytes, field->size);
        if (field->kind == FIELD_NUMBER)
            normalize_number(&copy, bits);
        else if (field->kind == FIELD_BYTES)
            normalize_bytes(&copy);
        else if (number == ASC_NR_prctl && copy.arguments[0] == PR_SET_NAME &&
                 field->kind == FIELD_STRING)
            cut(&copy, LONGEST_THREAD_NAME);
        draft_retract(draft, field->size - copy.size);
    }
}

const struct record *canonical_call(struct draft *draft, const struct record *call) {
    uint64_t arguments[ARGUMENTS];
    read_arguments(call, arguments);
    draft_begin(draft, CALL, call->thread)->number = call->number;
    for (unsigned position = 0; position < ARGUMENTS; position++)
        add_argument(draft, (struct field_copy){.call = call, .arguments = arguments}, position);
    return draft->record;
}

bool may_have_filter_program(const struct record *call) {
    uint64_t arguments[ARGUMENTS];
    read_arguments(call, arguments);
    return attaches_socket_filter(call->number, arguments);
}
