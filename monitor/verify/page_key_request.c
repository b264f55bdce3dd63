/* Asks ascd for the page key of a user who can't read the store's key. */
#include "page_key.h"

#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

static bool ask_daemon(const struct store *store, const struct asc_page_request *asked,
                       struct asc_reply *reply) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strcpy(address.sun_path, proc_path(PROC_SELF, "fd/%d/" ASC_SOCKET_NAME, store->dirfd).path);
    const struct timeval timeout = {.tv_sec = ASC_DAEMON_TIMEOUT};
    struct asc_request request = {.version = ASC_FORMAT_VERSION,
                                  .pid = asked->pid,
                                  .preamble = asked->preamble,
                                  .context = ASC_WANTS_KEY};
    SCOPED_FD channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return connect(channel, (struct sockaddr *)&address, sizeof address) == 0 &&
           read(channel, &request.ticket, sizeof request.ticket) == sizeof request.ticket &&
           send(channel, &request, sizeof request, MSG_NOSIGNAL) == sizeof request &&
           read(channel, reply, sizeof *reply) == sizeof *reply;
}

bool page_key_obtain(const struct store *store, const struct sealed *sealed, uint32_t user,
                     const struct asc_page_request *request, uint8_t key[ASC_KEY_SIZE],
                     struct failure *failure) {
    struct stat status;
    if (sealed_is_pending(sealed) || fstatat(store->dirfd, "key", &status, 0) < 0 ||
        ((status.st_uid == user || user == 0) && !store_key_is_withheld()))
        return page_key_unbox(store, sealed, key, failure);

    struct asc_reply reply;
    if (!ask_daemon(store, request, &reply))
        return fail(
            failure,
            "the program is encrypted, its key in %s is closed to this process, and no ascd "
            "answers there; run it as the key's owner, or have root start ascd",
            store->path);
    if (reply.answer != ASC_PAGES_GRANTED)
        return fail(failure, "%.*s", (int)sizeof reply.message - 1, reply.message);
    memcpy(key, reply.message, ASC_KEY_SIZE);
    sodium_memzero(&reply, sizeof reply);
    return true;
}
