/* A request with no preamble asks for ascd's figures, as JSON. Any user may have them. */
#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/json.h"
#include "core/operation.h"
#include "daemon.h"
#include "policies.h"

#define STATUS_SIZE (1 << 17)

/* Tells the processes that ascd has admitted from those that have only given up the key. */
static void write_processes(struct json *json, const struct kernel *kernel) {
    static struct asc_lsm_process process;
    size_t admitted = 0, keyless = 0, older = 0;
    FOR_EACH_KEY (serial, kernel->processes)
        if (bpf_map_lookup_elem(kernel->processes, &serial, &process) == 0)
            *(process.image.policy || process.binding_count ? &admitted : &keyless) += 1;
    while ((kernel = kernel->older))
        older += kernel_count(kernel->processes);
    json_unsigned(json, "processes", admitted);
    json_unsigned(json, "keyless_processes", keyless);
    json_unsigned(json, "processes_under_older_lsms", older);
}

static void write_status(struct json *json, const struct daemon *daemon) {
    const struct kernel *kernel = &daemon->kernel;
    const struct asc_lsm_memory *memory = kernel->memory;
    json_begin_object(json, NULL);
    json_unsigned(json, "version", 1);
    json_signed(json, "pid", daemon->pid);
    json_unsigned(json, "admitted", memory->tallies[ADMITTED]);
    json_unsigned(json, "declined", memory->tallies[DECLINED]);
    json_unsigned(json, "refused", memory->tallies[REFUSED]);
    json_unsigned(json, "lost_events", memory->lost_events);
    write_processes(json, kernel);
    json_unsigned(json, "threads", kernel_count(kernel->threads));
    json_unsigned(json, "tickets", kernel_count(kernel->tickets));
    json_unsigned(json, "policies", policies_count(kernel));
    json_bool(json, "takes_states", kernel_sees_each_return(kernel));

    json_begin_array(json, "protected");
    for (size_t i = 0; i < memory->protected_count; i++)
        json_string(json, NULL, memory->protected[i]);
    json_end_array(json);

    json_begin_array(json, "observed");
#define WRITE_IF_ATTACHED(call)                                                                    \
    if (kernel_is_attached(kernel, "after_" #call))                                                \
        json_string(json, NULL, #call);
    ASC_OBSERVED(WRITE_IF_ATTACHED)
#undef WRITE_IF_ATTACHED
    json_end_array(json);
    json_end_object(json);
}

void send_status(const struct daemon *daemon, int channel) {
    SCOPED_MEMORY char *text = NULL;
    size_t size = 0;
    struct json json = {.stream = open_memstream(&text, &size)};
    if (!json.stream)
        return;
    write_status(&json, daemon);
    if (fclose(json.stream) == 0)
        send(channel, text, size, 0);
}

bool print_status(const struct sockaddr_un *address, struct failure *failure) {
    SCOPED_FD channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    const struct timeval timeout = {.tv_sec = ASC_DAEMON_TIMEOUT};
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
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
