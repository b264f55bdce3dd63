/* A call's paths and addresses: read once from the task, and turned into deeds for the rules. */
#pragma once

#include <linux/openat2.h>
#include <sys/socket.h>

#include "core/rules.h"
#include "core/watch.h"
#include "walk.h"

struct subject {
    const struct asc_operand *operand;
    struct viewpoint viewpoint;
    bool is_path;       /* so `destination` has been walked, at least in part */
    bool is_descriptor; /* the call names an open file, with an empty path or none */
    char spelling[PATH_MAX];
    char name[PATH_MAX]; /* for rules and messages */
    struct destination destination;
};

struct request {
    int tid;
    struct asc_call call;
    const struct asc_operation *operation;

    size_t count;
    struct subject subjects[ASC_MAX_OPERANDS];
    struct asc_deed deeds[ASC_MAX_OPERANDS]; /* with no access where no rule is needed */
    bool exchanges;                          /* its two subjects trade places */

    /* Copies of what else the kernel would read from the task's memory. */
    struct open_how how;
    struct msghdr message;
    struct sockaddr_storage address;
    socklen_t address_size;
};

/*
 * Returns zero, or the errno value with which the call would fail before it touched anything:
 * EPERM if the task is closed to us. The last subject is then the one at fault. With no subject,
 * the call depends on nothing but its registers.
 */
int request_read(struct request *request, int tid, int root, const struct asc_call *call);

/* For files.c and sockets.c, which each read one kind of operand. */
int read_file_operand(struct request *request, struct subject *subject, struct asc_deed *deed);
int read_socket_operand(struct request *request, struct subject *subject, struct asc_deed *deed);
int walk_subject(struct subject *subject, struct asc_deed *deed);
