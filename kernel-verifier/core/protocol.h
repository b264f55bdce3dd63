/*
 * What the runtime and a verifier say to each other before `main`. Hardened files outlive the
 * verifier that they were made with, so these layouts are part of ASC_FORMAT_VERSION.
 */
#pragma once

#include "asc_format.h"
#include "base.h"

#define ASC_VERIFIER_NAME "asc-verifier"
#define ASC_TRACER_NAME "asc-tracer"
#define ASC_NOT_ADMITTED 126

/* A spawned verifier finds its socket, and the program's /proc folder, on these descriptors. */
#define ASC_CHANNEL_FD 0
#define ASC_PROCESS_FD 1
/* A worker has the file with the traces in the folder's place. */
#define ASC_ACCESS_LOGS_FD ASC_PROCESS_FD

/*
 * prctl(ASC_ADMIT, preamble's address, reply buffer, asc_admit_flags) asks a tracer that is already
 * attached to admit this process, and returns ASC_ADMIT plus an asc_answer. The kernel knows no
 * such option, so without a tracer the call fails.
 */
#define ASC_ADMIT 0x61736320

enum asc_admit_flags {
    ASC_HAS_ADDED_FILTER = 1,
    ASC_COULD_ASK_DAEMON = 2,
    ASC_HAS_TICKET = 4,     /* so the deep rules are the kernel's */
    ASC_WANTS_PAGES = 8,    /* with a memory file as the next argument; it is not admitted yet */
    ASC_STARTS_PAGING = 16, /* with the socket of its own pager, or -1 */
};

/*
 * ascd listens in its store. It sends a random ticket, takes a request that repeats it, and
 * replies. prctl(ASC_REDEEM, ticket) then puts the caller under the LSM, and fails with ASC_BOUND:
 * the hook has no way to succeed. The ticket lapses with the connection.
 */
#define ASC_SOCKET_NAME "ascd.sock"
#define ASC_DAEMON_TIMEOUT 30 /* seconds, for either side */
#define ASC_REDEEM 0x61736321
#define ASC_BOUND EISCONN

/*
 * prctl(ASC_RECORDING, asc_notice, ...) tells a tracer about a program that records its loads and
 * stores. Like ASC_ADMIT, it fails where there is none.
 */
#define ASC_RECORDING 0x61736322

enum asc_notice {
    ASC_ASKS_FOR_WORKER,  /* ASC_RECORDING if an ancestor's rules might refuse one, or ASC_ADMIT */
    ASC_ACCESS_LOG_IS_AT, /* the trace, the held hook, and the recorder's site */
    ASC_CHECK_HAS_FAILED  /* the verdict, its struct asc_call, its struct asc_corruption or NULL */
};

#define ASC_MESSAGE_SIZE 1024

struct asc_request {
    uint32_t version;
    int32_t pid;
    uint64_t preamble;     /* address */
    uint64_t context;      /* address of the reporter's struct asc_context */
    uint64_t handler_site; /* where all of the reporter's calls are made */
    uint64_t ticket;       /* or zero */
    int64_t access_logs;   /* a descriptor for the checks' pool, or -1 */
};

/* In the place of `context`: a pager asks ascd for the key to the pages of process `pid`. */
#define ASC_WANTS_KEY 1

/* An encrypted program's first request: to fill its memory file with its pages. */
struct asc_page_request {
    uint32_t version;
    int32_t pid;
    uint64_t preamble;
    int64_t memory; /* the program's descriptor, on which it holds a shared lock */
};

struct asc_file_identity {
    uint64_t device, inode;
};

#define ASC_LOG_PATH_SIZE (ASC_STORE_PATH_SIZE + 32)
#define ASC_LOG_DIRECTORIES 3
#define ASC_LOG_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define ASC_LOG_MODE 0600

/* All that the reporter needs in order to explain a refusal. It grants nothing. */
struct asc_context {
    struct asc_file_identity standard_error;
    char log[ASC_LOG_PATH_SIZE];
    char missing_directories[ASC_LOG_DIRECTORIES]
                            [ASC_LOG_PATH_SIZE]; /* above the log, outermost first */
    struct {
        uint64_t start, end, bias;
        uint64_t path; /* in `paths` */
    } code[16];
    char paths[1520]; /* the program's comes first */
};
_Static_assert(sizeof(struct asc_context) == ASC_PAGE_SIZE, "the context fills one page");

enum asc_answer {
    ASC_REFUSED,
    ASC_ADMITTED,
    ASC_ADMITTED_AND_TRACED,
    ASC_ADD_FILTER_AND_ASK_AGAIN, /* to ASC_ADMIT only */
    ASC_ASK_DAEMON_FIRST,         /* likewise */
    ASC_DECLINED,                 /* by ascd, which leaves the program to a verifier */
    ASC_ADMITTED_TO_KERNEL,       /* by ascd, with no filter: that is for a tracer to make */
    ASC_PAGES_GRANTED,            /* by ascd, with their key for a message; or by a pager */
};

/* Followed by the filter's instructions. */
struct asc_reply {
    uint32_t answer;
    uint32_t filter_length;
    union {
        char message[ASC_MESSAGE_SIZE];
        struct asc_context context;
    };
};

/*
 * Could only root or `user` have altered this part of the store? A user namespace hides root's
 * id, so the owner of /proc counts as root.
 */
static inline bool asc_is_trusted(uint32_t owner, uint32_t mode, uint32_t user, uint32_t root) {
    return (owner == 0 || owner == root || owner == user) && !(mode & 0022);
}
