/* Passes the LSM's events to the collector, or logs them with a rate limit for each user. */
#include "events.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <time.h>

#include "base/process.h"
#include "core/abi_x86_64.h"
#include "policies.h"
#include "seal/collector.h"
#include "verify/describe.h"
#include "verify/log.h"

#define EVENTS_AT_ONCE 4096
/* One user's refusals must not push everyone else's out of a bounded log. */
#define BURST 500
#define NANOSECONDS_EACH (1000000000 / 20)

/* The events that are being taken come from this LSM. */
static const struct kernel *source;
static size_t taken;

static bool is_within_quota(uint32_t user) {
    static uint64_t paid_until[251];
    uint64_t now = monotonic_nanoseconds(), *debt = &paid_until[user % ASC_COUNT(paid_until)];
    if (*debt > now + BURST * (uint64_t)NANOSECONDS_EACH)
        return false;
    *debt = (*debt > now ? *debt : now) + NANOSECONDS_EACH;
    return true;
}

/* Other programs wait for ascd, so it never waits for the collector. */
static bool send_to_collector(const struct daemon *daemon, const struct asc_event *event,
                              const struct asc_lsm_event *sent) {
    struct log_sender sender = {0};
    if (!asc_address_collector(&sender.collector, daemon->store.path) ||
        access(sender.collector.addresses->path, F_OK) < 0)
        return false;
    memcpy(sender.collector.unit, sent->unit, sizeof sent->unit - 1);
    /* The first layout has no unit, and neither has a process that ascd has never seen. */
    if (!sent->unit[0]) {
        SCOPED_FD process = process_open((int)event->pid);
        log_find_service(&sender.collector, process);
    }
    if (!asc_has_collector(&sender.collector))
        return false;
    static char buffer[ASC_DEEP_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, event);
    SCOPED_FD channel = sender.channel = socket(AF_UNIX, ASC_COLLECTOR_SOCKET_TYPE, 0);
    return log_send_by(&sender, &json, sent->user);
}

static void write_event(const struct daemon *daemon, const struct asc_event *event) {
    static char buffer[ASC_DEEP_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer), line = ASC_TEXT(buffer);
    asc_put_event_json(&json, event);
    log_append(&daemon->store, &json, true);
    /* The prefix <4> makes systemd's journal log the line as a warning. */
    asc_put(&line, getenv("JOURNAL_STREAM") ? "<4>" : "");
    asc_put_escaped(&line, event->program, PATH_MAX);
    asc_put(&line, "[");
    asc_put_decimal(&line, event->pid);
    asc_put(&line, "]: ");
    if (event->violation == ASC_VIOLATES_LOST) {
        asc_put(&line, "lost ");
        asc_put(&line, event->details.target);
        asc_end_line(&line);
    } else {
        asc_put_line(&line, event);
    }
    (void)!write(STDERR_FILENO, line.bytes, line.length);
}

static void write_or_count(const struct daemon *daemon, const struct asc_event *event,
                           uint32_t user) {
    if (is_within_quota(user))
        write_event(daemon, event);
    else
        __atomic_fetch_add(&daemon->kernel.memory->lost_events, 1, __ATOMIC_RELAXED);
}

static struct asc_details details_of(const struct kernel *kernel,
                                     const struct asc_lsm_event *sent) {
    static char network[PATH_MAX];
    struct asc_details details = {.target = sent->target[0] ? sent->target : NULL,
                                  .access = sent->wanted.access,
                                  .caller = sent->wanted.caller};
    if (sent->violation == ASC_VIOLATES_ADDRESS && !sent->wanted.name) {
        describe_network(network, &sent->wanted);
        details.target = network;
    }
    struct asc_table table;
    if (!policies_view(kernel, sent->policy, &table))
        return details;
    if (sent->violation == ASC_VIOLATES_STATE && sent->move < table.header->move_count)
        describe_state(&details, &table, &sent->state, sent->move);
    else
        details.source = source_of_restriction(&table, sent->wanted.family);
    return details;
}

static const struct asc_lsm_event *in_present_layout(const void *bytes, size_t size) {
    static struct asc_lsm_event without_unit;
    if (source->layout != FIRST_LAYOUT)
        return bytes;
    memcpy((char *)&without_unit + sizeof without_unit.unit, bytes, size);
    return &without_unit;
}

/* A program's runtime explains these itself, and the LSM doesn't see them. */
static bool is_from_detours(uint64_t violation) {
    return violation == ASC_VIOLATES_DENY || violation == ASC_VIOLATES_BYPASS ||
           violation == ASC_VIOLATES_UNLISTED || violation == ASC_VIOLATES_SITE ||
           violation == ASC_VIOLATES_ABI;
}

/* Moves the cursor past the part, and returns NULL for an empty one. */
static const char *take_part(const char **cursor, size_t length, char part[ASC_PAGE_SIZE]) {
    length = strnlen(*cursor, length < ASC_PAGE_SIZE ? length : ASC_PAGE_SIZE - 1);
    *(char *)mempcpy(part, *cursor, length) = '\0';
    *cursor += length;
    return length ? part : NULL;
}

/* Reads the text of send_to_daemon, in runtime/support/report.c. */
static bool read_refused_call(struct asc_event *event, uint64_t violation, const char *text) {
    static char object[ASC_PAGE_SIZE], rule[ASC_PAGE_SIZE];
    struct asc_call call;
    uint64_t *given = call.arguments, survives, bias, object_length, source_length;
    int end = 0;
    sscanf(text, "%lx,%x,%x,%lx,%lx,%lx,%lx,%lx,%lx,%lx,%lx,%lx,%lx,%n", &survives, &call.number,
           &call.architecture, &call.site, &bias, &object_length, &source_length, &given[0],
           &given[1], &given[2], &given[3], &given[4], &given[5], &end);
    if (!end || !is_from_detours(violation))
        return false;
    text += end;
    event->call = call;
    event->violation = (enum asc_verdict)violation;
    event->action = survives ? ASC_FAILED : ASC_KILLED;
    event->object = take_part(&text, object_length, object);
    event->object_bias = bias;
    event->details = (struct asc_details){.source = take_part(&text, source_length, rule)};
    event->details.target = *text ? text : NULL;
    return true;
}

static int handle_event(void *context, void *bytes, size_t size) {
    const struct daemon *daemon = context;
    const struct asc_lsm_event *sent = in_present_layout(bytes, size);
    struct asc_event event = {
        .call = sent->call,
        .violation = sent->violation,
        .action = sent->action,
        .program = sent->program,
        .object_bias = sent->object_bias,
        .time = (uint64_t)time(NULL),
        .pid = sent->pid,
        .details = details_of(source, sent),
    };
    bool has_site = event.violation != ASC_VIOLATES_LOAD;
    if (!has_site && !read_refused_call(&event, sent->call.arguments[2], sent->target)) {
        /* The program says which check has failed, and may not pass its report off as the LSM's. */
        if (asc_is_from_load_checks(sent->call.arguments[2]))
            event.violation = (enum asc_verdict)sent->call.arguments[2];
        event.call = ASC_NO_CALL;
        event.object_bias = 0;
    }
    struct asc_table table;
    if (has_site && policies_view(source, sent->own_policy, &table) &&
        sent->object < table.header->object_count)
        event.object =
            sent->object ? table.strings + table.objects[sent->object].real_path : sent->program;
    if (!send_to_collector(daemon, &event, sent))
        write_or_count(daemon, &event, sent->user);
    return ++taken < EVENTS_AT_ONCE ? 0 : -EAGAIN;
}

int events_open(struct daemon *daemon) {
    int ready = epoll_create1(EPOLL_CLOEXEC);
    for (struct kernel *kernel = &daemon->kernel; kernel; kernel = kernel->older) {
        kernel->ring = ring_buffer__new(kernel->events, handle_event, daemon, NULL);
        struct epoll_event readable = {.events = EPOLLIN};
        if (!kernel->ring || epoll_ctl(ready, EPOLL_CTL_ADD, kernel->events, &readable) < 0)
            close_descriptor(&ready);
    }
    return ready;
}

static void account_for_losses(const struct daemon *daemon) {
    static uint64_t next_time;
    struct asc_lsm_memory *memory = daemon->kernel.memory;
    uint64_t count = memory->lost_events - memory->tallies[LOSSES_LOGGED];
    if (!count || monotonic_nanoseconds() < next_time)
        return;
    next_time = monotonic_nanoseconds() + 1000000000;
    memory->tallies[LOSSES_LOGGED] += count;
    char text[32];
    snprintf(text, sizeof text, "%lu events", count);
    write_event(daemon, &(struct asc_event){
                            .call = {.site = ASC_SYSCALL_INSTRUCTION_SIZE, .number = UINT32_MAX},
                            .violation = ASC_VIOLATES_LOST,
                            .action = ASC_FAILED,
                            .program = "ascd",
                            .time = (uint64_t)time(NULL),
                            .pid = (uint32_t)daemon->pid,
                            .details.target = text});
}

/* Returns whether more events may be waiting. */
static bool take_events(const struct daemon *daemon, const struct kernel *kernel) {
    SCOPED_FD lock = kernel_lock(kernel, LOCK_SH);
    source = kernel;
    taken = 0;
    ring_buffer__consume(kernel->ring);
    if (kernel != &daemon->kernel) {
        uint64_t lost = kernel->memory->lost_events - kernel->memory->tallies[LOSSES_LOGGED];
        kernel->memory->tallies[LOSSES_LOGGED] += lost;
        __atomic_fetch_add(&daemon->kernel.memory->lost_events, lost, __ATOMIC_RELAXED);
    }
    return taken == EVENTS_AT_ONCE;
}

void events_drain(const struct daemon *daemon) {
    FOR_EACH_LSM (kernel, daemon)
        take_events(daemon, kernel);
    account_for_losses(daemon);
}

void events_close(const struct daemon *daemon, int ready, const struct kernel *kernel) {
    while (take_events(daemon, kernel)) {
    }
    epoll_ctl(ready, EPOLL_CTL_DEL, kernel->events, NULL);
    ring_buffer__free(kernel->ring);
}
