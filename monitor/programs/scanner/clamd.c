/* Hands each file to clamd, on a connection of its own, so that clamd may restart in between. */
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/message.h"
#include "base/proc_path.h"
#include "scanner.h"

#define REPLY_SIZE 1024
/* libclamav reads no file of up to this size, since none can match a signature. */
#define LARGEST_IGNORED 5
#define LARGEST_COPY (64 << 20)

static const char *socket_path;

static bool connect_to(int channel, const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    strcpy(address.sun_path, path);
    return connect(channel, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool reach(int channel) {
    if (connect_to(channel, socket_path))
        return true;
    /* The socket is also open as a descriptor, in case this user can't connect by its path. */
    int cause = errno;
    if ((cause == EACCES || cause == ENAMETOOLONG) &&
        connect_to(channel, proc_fd_path(PROC_SELF, CHECK_RESOURCE_FD).path))
        return true;
    note("can't reach clamd at %s: %s", socket_path, strerror(cause));
    return false;
}

/* Sends a command and reads the reply. Both end in a NUL, since each command starts with `z`. */
static bool exchange(int channel, const char *command, int file, char reply[REPLY_SIZE]) {
    bool is_sent = message_send(channel, command, strlen(command) + 1, -1, 0) &&
                   (file < 0 || message_send(channel, "", 1, file, 0));
    for (size_t length = 0; is_sent && length < REPLY_SIZE;) {
        ssize_t got = read(channel, reply + length, REPLY_SIZE - length);
        if (got <= 0)
            break;
        length += (size_t)got;
        if (memchr(reply, '\0', length))
            return true;
    }
    note("clamd at %s has hung up without an answer", socket_path);
    return false;
}

static bool ask(const char *command, int file, char reply[REPLY_SIZE]) {
    int channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_answered = reach(channel) && exchange(channel, command, file, reply);
    close(channel);
    return is_answered;
}

static bool start(const char *path) {
    char reply[REPLY_SIZE];
    socket_path = path;
    /* A copy that exceeds `ulimit -f` should fail its scan, and not end the check. */
    signal(SIGXFSZ, SIG_IGN);
    if (!ask("zPING", -1, reply))
        return false;
    if (strcmp(reply, "PONG") == 0)
        return true;
    note("%s is not clamd's socket", path);
    return false;
}

/* clamd replies with "fd[10]: OK", "fd[10]: NAME FOUND", or an error. */
static enum verdict ask_about(int file) {
    char reply[REPLY_SIZE];
    if (!ask("zFILDES", file, reply))
        return FAILURE;
    const char *result = strchrnul(reply, ' '), *last = strrchr(reply, ' ');
    if (strcmp(result, " OK") == 0)
        return PASS;
    if (last && last > result && strcmp(last, " FOUND") == 0) {
        note("%.*s", (int)(last - result - 1), result + 1);
        return FLAG;
    }
    note("clamd has answered `%s`", reply);
    return FAILURE;
}

/* Returns a copy in a memfd whose access time is zero. If `source` is -1, it is one large hole. */
static int make_unread_file(int source, off_t size) {
    int file = memfd_create("asc-clamd", MFD_CLOEXEC);
    const struct timespec never_read[] = {{0}, {.tv_nsec = UTIME_OMIT}};
    bool is_made = file >= 0 && ftruncate(file, size) == 0;
    for (off_t at = 0; is_made && source >= 0 && at < size;)
        is_made = sendfile(file, source, &at, (size_t)(size - at)) > 0;
    if (is_made && futimens(file, never_read) == 0)
        return file;
    note("can't copy the file for clamd: %m");
    close(file);
    return -1;
}

/*
 * Without `AlertExceedsMax yes`, clamd answers OK to a file that is too large for it, and no
 * command tells its limits. But it never reads such a file, which a memfd's access time shows.
 */
static enum verdict ask_and_confirm(int source, off_t size) {
    int file = make_unread_file(source, size);
    if (file < 0)
        return FAILURE;
    enum verdict verdict = ask_about(file);
    struct stat status = {0};
    fstat(file, &status);
    close(file);
    if (verdict != PASS || status.st_atime)
        return verdict;
    note("clamd has passed these %jd bytes without reading them, so raise MaxFileSize and "
         "MaxScanSize in clamd.conf",
         (intmax_t)size);
    return FAILURE;
}

static enum verdict scan(int file) {
    struct stat status;
    if (fstat(file, &status) < 0) {
        note("can't look at the file: %m");
        return FAILURE;
    }
    if (status.st_size <= LARGEST_IGNORED)
        return ask_about(file);
    if (status.st_size <= LARGEST_COPY)
        return ask_and_confirm(file, status.st_size);
    /* A copy would take too much memory. A hole of the same size also shows if clamd skips it. */
    enum verdict verdict = ask_about(file);
    return verdict == PASS ? ask_and_confirm(-1, status.st_size) : verdict;
}

const struct scanner clamd_scanner = {.name = "clamd", .start = start, .scan = scan};
