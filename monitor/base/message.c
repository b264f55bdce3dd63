/* Sends and receives a message with an optional SCM_RIGHTS descriptor. */
#include "message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool message_send(int channel, const void *bytes, size_t size, int file, int flags) {
    union control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof file);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    const struct msghdr message = {.msg_iov =
                                       &(struct iovec){.iov_base = (void *)bytes, .iov_len = size},
                                   .msg_iovlen = 1,
                                   .msg_control = file < 0 ? NULL : &control,
                                   .msg_controllen = file < 0 ? 0 : sizeof control};
    return sendmsg(channel, &message, flags | MSG_NOSIGNAL) == (ssize_t)size;
}

ssize_t message_receive(int channel, void *bytes, size_t capacity, int *file) {
    union control control = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){.iov_base = bytes, .iov_len = capacity},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *file)};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC));
    *file = -1;
    if (size >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(file, CMSG_DATA(&control.header), sizeof *file);
    return size;
}
