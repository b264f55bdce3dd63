/*
 * Explains a refusal from inside the program, when there is no tracer. The filter grants exactly
 * the calls that this file makes, in admission/sigsys.c and, for a program that survives, in
 * detours/grants.c.
 */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/poll.h>
#include <linux/stat.h>
#include <linux/time.h>

#include "admission/cstring.h"

#define FULL_PIPE_MILLISECONDS 100
/* Another sender may take the room that a wait has found, so the wait is split up. */
#define SEND_ATTEMPTS 20

extern const char own_gate[];
static uintptr_t moved_gate;
static bool daemon_logs;

void log_through_daemon(void) {
    daemon_logs = true;
}

void move_handler_gate(uintptr_t gate) {
    moved_gate = gate;
}

static uintptr_t handler_gate(void) {
    return moved_gate ?: (uintptr_t)own_gate;
}

uintptr_t handler_site(void) {
    return handler_gate() + ASC_SYSCALL_INSTRUCTION_SIZE;
}

long handler_call(long a, long b, long c, long d, long e, long f, long number) {
    return gated_call(a, b, c, d, e, f, number, handler_gate());
}

static bool survives(const struct asc_event *event) {
    return event->action != ASC_KILLED;
}

/* A failed write raises a signal, which must not reach a program that goes on. */
static void write_text(const struct asc_event *event, long fd, const struct asc_text *text) {
    long result = HANDLER_SYSCALL(write, fd, text->bytes, text->length);
    if (survives(event) && (result == -EPIPE || result == -EFBIG)) {
        uint64_t raised = 1ull << ((result == -EPIPE ? SIGPIPE : SIGXFSZ) - 1);
        HANDLER_SYSCALL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    }
}

static void write_line(const struct asc_event *event, struct asc_text text, bool is_collected) {
    /* The program may have closed its standard error, and opened another file as descriptor 2. */
    struct stat status;
    if (HANDLER_SYSCALL(fstat, 2, &status) < 0 || status.st_dev != context.standard_error.device ||
        status.st_ino != context.standard_error.inode)
        return;
    /* A service's socket leads to the journal, where the collector puts the event already. */
    if (is_collected && S_ISSOCK(status.st_mode))
        return;
    struct pollfd room = {.fd = 2, .events = POLLOUT};
    if (survives(event) && HANDLER_SYSCALL(poll, &room, 1, FULL_PIPE_MILLISECONDS) != 1)
        return;
    asc_put_line(&text, event);
    write_text(event, 2, &text);
}

static void write_log(const struct asc_event *event, struct asc_text text) {
    for (size_t i = 0; i < ASC_LOG_DIRECTORIES && context.missing_directories[i][0]; i++)
        HANDLER_SYSCALL(mkdir, context.missing_directories[i], 0755);
    long log = HANDLER_SYSCALL(open, context.log, ASC_LOG_FLAGS, ASC_LOG_MODE);
    if (log < 0)
        return;
    struct stat status;
    /* The next admission rotates the log. Until then, its size is capped. */
    if (HANDLER_SYSCALL(fstat, log, &status) == 0 && status.st_size <= 2 * ASC_LOG_LIMIT) {
        asc_put_event_json(&text, event);
        write_text(event, log, &text);
    }
    if (survives(event))
        HANDLER_SYSCALL(close, log);
}

static bool write_datagram(long channel, const struct asc_text *text) {
    const struct asc_collector *collector = &context.collector;
    if (HANDLER_SYSCALL(connect, channel, &collector->addresses[0], collector->address_size) < 0 &&
        HANDLER_SYSCALL(connect, channel, &collector->addresses[1], collector->address_size) < 0)
        return false;
    for (int attempt = 0;; attempt++) {
        long result = HANDLER_SYSCALL(write, channel, text->bytes, text->length);
        if (result != -EAGAIN || attempt == SEND_ATTEMPTS)
            return result > 0;
        struct pollfd room = {.fd = (int)channel, .events = POLLOUT};
        HANDLER_SYSCALL(poll, &room, 1, ASC_COLLECTOR_MILLISECONDS / SEND_ATTEMPTS);
    }
}

/* The socket is made anew each time, so that the program never sees a descriptor of asc's. */
static bool send_to_collector(const struct asc_event *event, struct asc_text text) {
    if (!asc_has_collector(&context.collector))
        return false;
    long channel = HANDLER_SYSCALL(socket, AF_UNIX, ASC_COLLECTOR_SOCKET_TYPE, 0);
    if (channel < 0)
        return false;
    asc_put(&text, context.collector.unit);
    asc_put(&text, "\n");
    asc_put_event_json(&text, event);
    bool is_sent = write_datagram(channel, &text);
    if (survives(event))
        HANDLER_SYSCALL(close, channel);
    return is_sent;
}

/* The LSM passes on one string. read_refused_call in ascd/events.c takes it apart again. */
static void send_to_daemon(const struct asc_event *event, struct asc_text text) {
    const struct asc_call *call = &event->call;
    const char *object = event->object ?: "", *source = event->details.source ?: "";
    const uint64_t words[] = {survives(event),   call->number,       call->architecture,
                              call->site,        event->object_bias, asc_length(object),
                              asc_length(source)};
    text.capacity--;
    for (size_t i = 0; i < ASC_COUNT(words) + ASC_COUNT(call->arguments); i++) {
        asc_put_hex(&text, i < ASC_COUNT(words) ? words[i] : call->arguments[i - ASC_COUNT(words)]);
        asc_put(&text, ",");
    }
    asc_put(&text, object);
    asc_put(&text, source);
    asc_put(&text, event->details.target ?: "");
    text.bytes[text.length] = '\0';
    HANDLER_SYSCALL(prctl, ASC_LOADING, ASC_REPORTS_LOAD, event->violation, text.bytes);
}

void report(struct asc_event *event, bool logs) {
    struct timespec now = {0};
    HANDLER_SYSCALL(clock_gettime, CLOCK_REALTIME, &now);
    event->program = context.paths;
    event->time = (uint64_t)now.tv_sec;
    event->pid = (uint32_t)HANDLER_SYSCALL(getpid);
    for (size_t i = 0; i < ASC_COUNT(context.code); i++)
        if (event->call.site > context.code[i].start && event->call.site <= context.code[i].end) {
            event->object = context.paths + context.code[i].path;
            event->object_bias = context.code[i].bias;
        }

    /* The log has a target in full, and escaping makes each byte up to six. */
    char buffer[sizeof context.collector.unit + ASC_EVENT_SIZE +
                6 * asc_length(event->details.target ?: "")];
    /* The load checks have told ascd themselves. */
    if (logs && daemon_logs && !asc_is_from_load_checks(event->violation))
        send_to_daemon(event, ASC_TEXT(buffer));
    bool is_collected = logs && send_to_collector(event, ASC_TEXT(buffer));
    if (logs && !is_collected && context.log[0])
        write_log(event, ASC_TEXT(buffer));
    write_line(event, ASC_TEXT(buffer), is_collected);
}

void report_and_go_on(struct asc_event *event) {
    uint64_t all = ~0ull, original;
    HANDLER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &original, sizeof all);
    report(event, true);
    HANDLER_SYSCALL(rt_sigprocmask, SIG_SETMASK, &original, NULL, sizeof original);
}

void die(void) {
    /* A refused call while SIGSYS is blocked kills even PID 1. */
    for (;;) {
        SYSCALL(getpid);
        /* A numbers-only policy treats all other sites alike, so it may have allowed that call. */
        HANDLER_SYSCALL(getppid);
    }
}

void report_and_die(struct asc_event *event) {
    event->action = ASC_KILLED;
    report(event, true);
    die();
}
