/*
 * A request is a call's paths and addresses. They are read once from the task's memory, and turned
 * into the access requests that the rules check.
 */
#pragma once

#include <linux/openat2.h>
#include <sys/socket.h>

#include "core/interception.h"
#include "core/rules.h"
#include "walk.h"

/* This is one path, open file or socket address that a call names. */
struct operand {
    /* This says where the call has the operand, and what it does with it. */
    const struct asc_operand *spec;
    struct lookup_context lookup;
    /* The operand is in the file system, and `destination` is at least partly filled in. */
    bool is_path;
    bool may_guess;          /* An open's `destination` may be a guess. */
    bool is_descriptor;      /* The call names an open file, with an empty path or none. */
    char spelling[PATH_MAX]; /* This is the path as the program gave it. */
    char name[PATH_MAX];     /* Rules and messages use this name. */
    struct destination destination;
};

struct request {
    int tid;
    struct asc_call call;
    const struct asc_operation *operation;

    size_t count;
    struct operand operands[ASC_MAX_OPERANDS];
    /* An operand that needs no rule has an `access` of zero. */
    struct asc_access_request access_requests[ASC_MAX_OPERANDS];
    bool exchanges; /* The call is a rename with RENAME_EXCHANGE. */

    /* These are copies of the other structures that the kernel would read from the task. */
    struct open_how how;
    struct msghdr message;
    struct sockaddr_storage address;
    socklen_t address_size;
};

/*
 * Returns zero, or the errno value with which the call would fail before it touched anything. The
 * last operand is then the one at fault. EPERM means that the tracer may not inspect the task. If
 * `count` is zero, the call depends on nothing but its registers.
 */
int request_read(struct request *request, int tid, int root, const struct asc_call *call);
/* Is like request_read, but guesses where an open's path leads if it can (see guess.h). */
int request_guess(struct request *request, int tid, int root, const struct asc_call *call);
/* Replaces the request's guess by a walk. Returns what request_read would have. */
int request_walk(struct request *request);

static inline bool request_is_guess(const struct request *request) {
    return request->count && request->operands[0].is_path &&
           request->operands[0].destination.is_guess;
}

/* The rest is private to this directory. files.c and sockets.c each read one kind of operand. */
int read_file_operand(struct request *request, struct operand *operand,
                      struct asc_access_request *access_request);
int read_socket_operand(struct request *request, struct operand *operand,
                        struct asc_access_request *access_request);
int resolve_operand(struct operand *operand, struct asc_access_request *access_request);
