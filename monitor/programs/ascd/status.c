/* A request with no preamble asks for ascd's figures, as JSON. Any user may have them. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "core/operation.h"
#include "daemon.h"
#include "policies.h"

#define STATUS_SIZE (1 << 17)

static void put_number(struct asc_text *text, const char *name, uint64_t value) {
    asc_put(text, ", \"");
    asc_put(text, name);
    asc_put(text, "\": ");
    asc_put_decimal(text, value);
}

static void put_item(struct asc_text *text, const char *item) {
    asc_put(text, text->bytes[text->length - 1] == '[' ? "\"" : ", \"");
    asc_put_escaped(text, item, 2 * ASC_PAGE_SIZE);
    asc_put(text, "\"");
}

void send_status(const struct daemon *daemon, int channel) {
    static char buffer[STATUS_SIZE];
    struct asc_text text = ASC_TEXT(buffer);
    const struct kernel *kernel = &daemon->kernel;
    const struct asc_lsm_memory *memory = kernel->memory;
    asc_put(&text, "{\"version\": 1");
    put_number(&text, "pid", (uint64_t)daemon->pid);
    put_number(&text, "admitted", memory->tallies[ADMITTED]);
    put_number(&text, "declined", memory->tallies[DECLINED]);
    put_number(&text, "refused", memory->tallies[REFUSED]);
    put_number(&text, "lost_events", memory->lost_events);
    put_number(&text, "processes", kernel_count(kernel->processes));
    put_number(&text, "threads", kernel_count(kernel->threads));
    put_number(&text, "tickets", kernel_count(kernel->tickets));
    put_number(&text, "policies", policies_count(kernel));
    asc_put(&text, ", \"takes_states\": ");
    asc_put(&text, kernel_sees_each_return(kernel) ? "true" : "false");
    asc_put(&text, ", \"protected\": [");
    for (size_t i = 0; i < memory->protected_count; i++)
        put_item(&text, memory->protected[i]);
    asc_put(&text, "], \"observed\": [");
#define PUT_IF_ATTACHED(call)                                                                      \
    if (kernel_is_attached(kernel, "after_" #call))                                                \
        put_item(&text, #call);
    ASC_OBSERVED(PUT_IF_ATTACHED)
    asc_put(&text, "]}\n");
    send(channel, text.bytes, text.length, 0);
}

bool print_status(const struct sockaddr_un *address, struct failure *failure) {
    SCOPED_FD channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = ASC_DAEMON_TIMEOUT};
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(channel, (const struct sockaddr *)address, sizeof *address) < 0)
        return fail(failure, "no ascd listens at %s: %m; start it, as root", address->sun_path);

    static char status[STATUS_SIZE];
    struct asc_request request = {.version = ASC_FORMAT_VERSION};
    if (read(channel, &request.ticket, sizeof request.ticket) != sizeof request.ticket ||
        send(channel, &request, sizeof request, MSG_NOSIGNAL) < 0 ||
        read(channel, status, sizeof status - 1) <= 0 || status[0] != '{')
        return fail(failure, "the ascd at %s doesn't answer; try again, or restart it",
                    address->sun_path);
    return fputs(status, stdout) >= 0;
}
