/* Passes nested structures whose unused bytes differ between the two programs. */
#include "shifted.h"

int main() {
    int ends[2];
    char a[4] = "", b[9] = "", control[CMSG_SPACE(4)];
    struct sockaddr_un name;
    struct flock lock;
    memset(control, (long)&control >> 12 | 1, sizeof control),
        memset(&name, (long)malloc(1) >> 4, sizeof name);
    memset(&lock, (long)malloc(1) >> 4, sizeof lock);
    name.sun_family = AF_UNIX, strcpy(name.sun_path, "absent");
    lock.l_type = F_RDLCK, lock.l_whence = lock.l_start = lock.l_len = 0, fcntl(0, F_GETLK, &lock);
    connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&name, sizeof name);
    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    struct msghdr out = {
        .msg_iov = (struct iovec[]){{"he", 2}, {0, 0}, {"llo", 3}}, 3, control, sizeof control};
    *CMSG_FIRSTHDR(&out) = (struct cmsghdr){CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS};
    *(int *)CMSG_DATA(CMSG_FIRSTHDR(&out)) = 1;
    struct msghdr in = {&name, sizeof name, (struct iovec[]){{a, 3}, {b, 8}},
                        2,     control,     sizeof control};
    CHECK(sendmsg(ends[0], &out, 0) == 5 && recvmsg(ends[1], &in, 0) == 5);
    dprintf(*(int *)CMSG_DATA(CMSG_FIRSTHDR(&in)), "%s-%s %zu\n", a, b, in.msg_controllen);
}
