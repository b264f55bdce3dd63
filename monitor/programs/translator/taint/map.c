/* Maps the regions of the taint map's file on demand, and makes bulk changes to it. */
#include "map.h"

#include <linux/falloc.h>
#include <linux/mman.h>
#include <sys/socket.h>

#include "programs/translator/clone/clone.h"

#define REGION_SIZE (1ull << REGION_BITS)
/* Views overlap in the file, so that an access may straddle two regions. */
#define VIEW_SIZE (REGION_SIZE + MAP_REACH)
/* Each view but the first also begins early, by more than MAP_MARGIN plus a masked-out vector. */
#define LEAD ASC_PAGE_SIZE

uint8_t *views[];
static uint8_t *empty_view;
static int file;

static uint8_t *map_view(int protection, int flags, int fd, uint64_t offset) {
    static uint64_t next = FIRST_VIEW;
    uint64_t lead = next == FIRST_VIEW ? 0 : LEAD, address = next - lead;
    next += 2 * REGION_SIZE;
    if (next > TRANSLATOR_END ||
        SYSCALL(mmap, address, lead + VIEW_SIZE, protection, flags | MAP_FIXED_NOREPLACE, fd,
                offset - lead) != (int64_t)address)
        fail_epoch(NO_MEMORY, address);
    return (uint8_t *)address + lead;
}

static uint8_t *map_region(uint64_t region) {
    return map_view(PROT_READ | PROT_WRITE, MAP_SHARED, file, region << REGION_BITS);
}

static int receive_file(void) {
    int ends[2];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    if (SYSCALL(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 ||
        !REQUEST(ASK_FOR_MAP, ends[0]) || SYSCALL(recvmsg, ends[1], &message, MSG_DONTWAIT) < 0 ||
        !message.msg_controllen)
        fail_epoch(NO_MEMORY, FIRST_VIEW);
    memcpy(ends, control + CMSG_LEN(0), sizeof(int));
    return ends[0];
}

void map_open(void) {
    file = receive_file();
    views[0] = map_region(0);
    empty_view = map_view(PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, LEAD);
    for (size_t region = 1; region < ASC_COUNT(views); region++)
        views[region] = empty_view;
}

uint8_t *map_at(uint64_t address) {
    uint64_t region = (address >> REGION_BITS) % ASC_COUNT(views);
    if (views[region] == empty_view)
        views[region] = map_region(region);
    return views[region] + address % REGION_SIZE;
}

void map_cover(uint64_t start, uint64_t size) {
    uint64_t end = size ? start + size + LEAD : 0;
    for (uint64_t at = start - smaller(start, LEAD); at < end; at = (at | (REGION_SIZE - 1)) + 1)
        map_at(at);
}

static void fill(uint64_t to, uint64_t size, uint8_t taint) {
    /* Punching a hole keeps the map no larger than the program's memory. */
    if (!taint && size > MAP_REACH &&
        SYSCALL(fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, to, size) == 0)
        return;
    for (uint64_t done = 0; done < size; done += MAP_REACH)
        memset(map_at(to + done), taint, smaller(size - done, MAP_REACH));
}

/* The copy goes through a buffer, since two views may show the same bytes. */
static void copy(uint64_t to, uint64_t from, uint64_t size) {
    static uint8_t buffer[MAP_REACH];
    for (uint64_t done = 0, piece; done < size; done += piece) {
        piece = smaller(size - done, sizeof buffer);
        uint64_t at = to < from ? done : size - done - piece;
        memcpy(buffer, map_at(from + at), piece);
        memcpy(map_at(to + at), buffer, piece);
    }
}

void map_change(const struct bulk *bulk) {
    if (bulk->kind == BULK_COPY)
        return copy(bulk->to, bulk->from, bulk->size);
    fill(bulk->to, bulk->size,
         bulk->kind == BULK_REPEAT  ? *map_at(bulk->from)
         : bulk->kind == BULK_TAINT ? UINT8_MAX
                                    : 0);
}
