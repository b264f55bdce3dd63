/* Starts a check's command without privileges, sends it requests, and parses its answers. */
#include "scanner_process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/array.h"
#include "base/message.h"
#include "confine.h"

#define FIRST_SPARE_FD (CHECK_RESOURCE_FD + 1)

/* Duplicates a descriptor to a number above those that the command is about to get. */
static int move_to_spare_fd(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, FIRST_SPARE_FD);
}

static _Noreturn void give_up(const char *format, const char *program) {
    char text[CHECK_ANSWER_SIZE];
    snprintf(text, sizeof text, format, program, strerror(errno));
    message_send(CHECK_CHANNEL_FD, text, strlen(text), -1, 0);
    _exit(EXIT_FAILURE);
}

/* Turns a list of strings from the policy into an argument vector. */
static char **words_of(const char *list) {
    ARRAY(char *) words = {0};
    for (; *list; list = asc_next_string(list))
        ARRAY_APPEND(&words, (char *)list);
    ARRAY_APPEND(&words, NULL);
    return words.items;
}

/* Opens YARA's rules or clamd's socket for the command, before the privileges are dropped. */
static void open_resource(const char *path) {
    int fd = open_regular(AT_FDCWD, path, O_RDONLY, &(struct stat){0});
    /* A socket can't be opened for reading, but it can be with O_PATH. */
    fd = move_to_spare_fd(fd < 0 && errno == ENXIO ? open(path, O_PATH | O_CLOEXEC) : fd);
    close(CHECK_RESOURCE_FD);
    dup2(fd, CHECK_RESOURCE_FD);
}

static _Noreturn void exec_command(const struct sealed *sealed, const struct asc_check *check,
                                   int channel, int output) {
    const struct asc_table *table = &sealed->table;
    channel = move_to_spare_fd(channel);
    output = move_to_spare_fd(output);
    dup2(channel, CHECK_CHANNEL_FD);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    open_resource(table->strings + check->resource);

    char **words = words_of(table->strings + check->command), in_store[PATH_MAX];
    snprintf(in_store, sizeof in_store, "%s/%s", sealed->store.path, words[0]);
    words[0] = strchr(words[0], '/') ? words[0] : in_store;
    int program = open(words[0], O_PATH | O_CLOEXEC);
    if (!drop_privileges(table->header->worker_user, table->header->worker_group))
        give_up("error %s can't become the workers' user (%s); `worker_user: root` would keep root",
                words[0]);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);

    char *environment[] = {"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL};
    execve(words[0], words, environment);
    /* The workers' user may be unable to search the store, so the descriptor is tried too. */
    if (errno == EACCES && fexecve(program, words, environment) < 0)
        errno = EACCES;
    give_up("error the workers' user can't execute %s: %s", words[0]);
}

void scanner_process_spawn(struct scanner_process *scanner_process, const struct sealed *sealed,
                           uint32_t index) {
    const struct asc_check *check = &sealed->table.checks[index];
    *scanner_process = (struct scanner_process){.name = sealed->table.strings + check->command,
                                                .timeout = check->timeout,
                                                .channel = -1,
                                                .output = -1};
    int channel[2], output[2];
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0 ||
                          pipe2(output, O_CLOEXEC) < 0
                      ? -1
                      : fork();
    if (child < 0) {
        snprintf(scanner_process->last_output, sizeof scanner_process->last_output, "%m");
        return;
    }
    if (child == 0)
        exec_command(sealed, check, channel[1], output[1]);
    close(channel[1]);
    close(output[1]);
    scanner_process->channel = channel[0];
    scanner_process->output = output[0];
}

__attribute__((format(printf, 3, 4))) static enum answer
conclude(struct verdict *verdict, enum answer answer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict->finding, sizeof verdict->finding, format, arguments);
    va_end(arguments);
    return answer;
}

/* Reads the command's output and keeps only its end, which is where a dying program says why. */
static void take_output(struct scanner_process *scanner_process) {
    char *text = scanner_process->last_output;
    char bytes[sizeof scanner_process->last_output + ASC_PAGE_SIZE];
    strcpy(bytes, text);
    size_t length = strlen(bytes), room = sizeof scanner_process->last_output - 1;
    ssize_t got = read(scanner_process->output, bytes + length, ASC_PAGE_SIZE);
    if (got <= 0) {
        close_descriptor(&scanner_process->output);
        return;
    }
    length += (size_t)got;
    bytes[length] = '\0';
    strcpy(text, bytes + (length > room ? length - room : 0));
}

static const char *last_line(char *text) {
    for (size_t length = strlen(text); length && text[length - 1] == '\n';)
        text[--length] = '\0';
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

static enum answer has_ended(struct scanner_process *scanner_process, struct verdict *verdict) {
    const char *words = last_line(scanner_process->last_output);
    return conclude(verdict, BROKEN, "%s has ended without an answer%s%s%s", scanner_process->name,
                    *words ? " (" : "", words, *words ? ")" : "");
}

/* Waits for the next message, and returns PASSED once it is in `text`, or else BROKEN. */
static enum answer await_message(struct scanner_process *scanner_process,
                                 char text[CHECK_ANSWER_SIZE + 1], struct verdict *verdict) {
    uint64_t deadline = monotonic_nanoseconds() / 1000000 + 1000ull * scanner_process->timeout;
    for (uint64_t now; scanner_process->channel >= 0;) {
        if ((now = monotonic_nanoseconds() / 1000000) >= deadline)
            return conclude(verdict, BROKEN, "%s has not answered within its `timeout` of %u s",
                            scanner_process->name, scanner_process->timeout);
        struct pollfd ends[] = {{.fd = scanner_process->output, .events = POLLIN},
                                {.fd = scanner_process->channel, .events = POLLIN}};
        poll(ends, ASC_COUNT(ends), (int)(deadline - now));
        if (ends[0].revents)
            take_output(scanner_process);
        if (!ends[1].revents)
            continue;
        ssize_t size = read(scanner_process->channel, text, CHECK_ANSWER_SIZE);
        if (size > 0) {
            text[size - (text[size - 1] == '\n')] = '\0';
            return PASSED;
        }
        if (!ends[0].revents)
            break;
    }
    return has_ended(scanner_process, verdict);
}

/*
 * Returns what follows `word` and a space, or NULL if `text` is NULL or starts with another word.
 */
static const char *after_word(const char *text, const char *word) {
    if (!text || !starts_with(text, word))
        return NULL;
    const char *rest = text + strlen(word);
    if (*rest == ' ')
        return rest + 1;
    return *rest ? NULL : rest;
}

static enum answer protocol_error(const struct scanner_process *scanner_process, const char *text,
                                  const char *expected, struct verdict *verdict) {
    return conclude(verdict, BROKEN, "%s has answered `%.100s`, where the protocol has %s",
                    scanner_process->name, text, expected);
}

enum answer scanner_process_await_greeting(struct scanner_process *scanner_process,
                                           struct verdict *verdict) {
    char text[CHECK_ANSWER_SIZE + 1];
    if (await_message(scanner_process, text, verdict) != PASSED)
        return BROKEN;
    if (after_word(text, "error"))
        return conclude(verdict, BROKEN, "%s", after_word(text, "error"));
    return strcmp(text, CHECK_GREETING) == 0
               ? PASSED
               : protocol_error(scanner_process, text, "`" CHECK_GREETING "`", verdict);
}

enum answer scanner_process_ask(struct scanner_process *scanner_process, const struct job *job,
                                int file, struct verdict *verdict) {
    char number[24], request[CHECK_REQUEST_SIZE], text[CHECK_ANSWER_SIZE + 1];
    snprintf(number, sizeof number, "%" PRIu64, job->number);
    snprintf(request, sizeof request, "%s %s %s", number,
             job->occasion == ASC_WHEN_OPEN ? "open" : "close", job->path);
    lseek(file, 0, SEEK_SET);
    /* If the send fails, the wait for the answer finds out why. */
    message_send(scanner_process->channel, request, strlen(request), file, MSG_DONTWAIT);
    if (await_message(scanner_process, text, verdict) != PASSED)
        return BROKEN;

    const char *rest = after_word(text, number), *finding;
    if (rest && strcmp(rest, "pass") == 0)
        return PASSED;
    if ((finding = after_word(rest, "flag")))
        return conclude(verdict, FLAGGED, "%s", *finding ? finding : "no reason is given");
    if ((finding = after_word(rest, "error")))
        return conclude(verdict, UNCHECKED, "%s", *finding ? finding : "no reason is given");
    return protocol_error(scanner_process, text,
                          "the request's number and `pass`, `flag` or `error`", verdict);
}
