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

/* A spawned verifier finds its socket and the program's /proc directory on these descriptors. */
#define ASC_CHANNEL_FD 0
#define ASC_PROCESS_FD 1
/* A worker has the file with the access logs in the place of that directory. */
#define ASC_ACCESS_LOGS_FD ASC_PROCESS_FD

/*
 * prctl(ASC_ADMIT, preamble's address, reply buffer, asc_admit_flags, handler's site) asks a tracer
 * that is already attached to admit this process, and returns ASC_ADMIT plus an asc_answer. The
 * kernel knows no such option, so without a tracer the call fails.
 */
#define ASC_ADMIT 0x61736320

enum asc_admit_flags {
    ASC_HAS_ADDED_FILTER = 1,
    ASC_COULD_ASK_DAEMON = 2,
    ASC_HAS_TICKET = 4, /* The kernel enforces the deep rules. */
    /* The next argument is a memory file. The program is not admitted yet. */
    ASC_WANTS_PAGES = 8,
    ASC_STARTS_PAGING = 16, /* The next argument is the socket of the program's own pager, or -1. */
};

/*
 * ascd listens in its store. It sends a random ticket, takes a request that repeats it, and
 * replies. prctl(ASC_REDEEM, ticket) then puts the caller under the LSM, and fails with ASC_BOUND:
 * the hook has no way to succeed. The ticket lapses with the connection.
 */
#define ASC_SOCKET_NAME "ascd.sock"
#define ASC_DAEMON_TIMEOUT 30 /* Either side waits for this many seconds. */
#define ASC_REDEEM 0x61736321
#define ASC_BOUND EISCONN

/*
 * prctl(ASC_GIVE_UP_KEY, asc_standing) has the LSM close the store's key to the caller. That only
 * restricts the caller, so it takes neither a ticket nor a running ascd. It always fails.
 * prctl(ASC_STANDING, asc_standing) fails with ASC_BOUND if the caller has one of these bits.
 */
#define ASC_GIVE_UP_KEY 0x61736330
#define ASC_STANDING 0x61736331

enum asc_standing {
    ASC_LACKS_KEY_UNTIL_EXEC = 1,
    ASC_LACKS_KEY_FOR_GOOD = 2,
    ASC_LACKS_KEY = ASC_LACKS_KEY_UNTIL_EXEC | ASC_LACKS_KEY_FOR_GOOD,
    ASC_HAS_KERNEL_RULES = 4,
};

/*
 * A program that may execute anything, such as sshd or cron, runs the administrator's commands, and
 * asc is one of them. Its children therefore keep the key.
 */
static inline enum asc_standing asc_key_standing(const struct asc_header *header) {
    bool limits_exec =
        header->children || (header->restricted | header->landlocked) & ASC_FAMILY_EXEC;
    return limits_exec && !(header->flags & ASC_FLAG_AUDIT) ? ASC_LACKS_KEY_FOR_GOOD
                                                            : ASC_LACKS_KEY_UNTIL_EXEC;
}

/*
 * prctl(ASC_RECORDING, asc_notice, ...) tells a tracer about a program that records its loads and
 * stores. Like ASC_ADMIT, it fails where there is none.
 */
#define ASC_RECORDING 0x61736322

enum asc_notice {
    /*
     * The call returns ASC_RECORDING if an ancestor's rules might refuse a worker, and otherwise
     * ASC_ADMIT.
     */
    ASC_ASKS_FOR_WORKER,
    /* The arguments are the access log, the held hook and the recorder's site. */
    ASC_ACCESS_LOG_IS_AT,
    /* The arguments are the verdict, its struct asc_call, and its struct asc_corruption or NULL. */
    ASC_CHECK_HAS_FAILED
};

/* prctl(ASC_LOADING, asc_load_request, ...) serves the load checks. It fails without a tracer. */
#define ASC_LOADING 0x61736327

enum asc_load_request {
    /*
     * The call returns ASC_LOADING, plus one if an ancestor's rules or checks would see the files
     * that the runtime opens.
     */
    ASC_ASKS_IF_WATCHED,
    /*
     * The arguments are the preamble's address and a struct asc_placed_table. The call fails unless
     * the program is current and has load checks.
     */
    ASC_ASKS_FOR_TABLE,
    /* The arguments are the verdict, the target, and the finding or NULL. The LSM logs it. */
    ASC_REPORTS_LOAD,
    /* This is like ASC_ASKS_FOR_TABLE, for any program that the tracer would admit. */
    ASC_ASKS_FOR_ANY_TABLE,
    ASC_ASKS_IF_BOUNDING, /* Only a tracer that knows `children` and `closed` answers this. */
};

struct asc_placed_table {
    uint64_t biases[ASC_MAX_OBJECTS]; /* An object that is not mapped has zero. */
    uint64_t size;
    uint8_t table[ASC_MAX_TABLE_SIZE];
};

/*
 * asc's other prctl options are listed here too, since a filter that answers one would hide any
 * other with its value. admission/zone.h and the translator's protocol.h describe them.
 */
#define ASC_TRANSLATOR_REQUEST 0x61736324
#define ASC_IS_ZONE_TAKEN 0x61736325
#define ASC_FILTER_COST 0x61736326
#define ASC_INHERITED_RULES 0x61736328
#define ASC_HAS_RULES 0x61736329

#define ASC_MESSAGE_SIZE 1024
#define ASC_NOT_PART_OF_POLICY                                                                     \
    " is loaded but is not part of the policy; take it out of LD_PRELOAD, or add it with "         \
    "`asc seal --library`"

struct asc_request {
    uint32_t version;
    int32_t pid;
    uint64_t preamble;     /* This is an address in the program. */
    uint64_t context;      /* This is the address of the SIGSYS handler's struct asc_context. */
    uint64_t handler_site; /* The SIGSYS handler makes all of its calls here. */
    uint64_t ticket;       /* This is ascd's ticket, or zero. */
    int64_t access_logs;   /* This is the program's descriptor of its access logs, or -1. */
};

/*
 * With this as a request's `context`, a decryption helper asks ascd for the key to the pages of
 * process `pid`.
 */
#define ASC_WANTS_KEY 1

/* An encrypted program first asks to have its memory file filled with its pages. */
struct asc_page_request {
    uint32_t version;
    int32_t pid;
    uint64_t preamble;
    int64_t memory; /* The program holds a shared lock on this descriptor of its own. */
};

struct asc_file_identity {
    uint64_t device, inode;
};

#define ASC_LOG_PATH_SIZE (ASC_STORE_PATH_SIZE + 32)
#define ASC_LOG_DIRECTORIES 3
#define ASC_LOG_FLAGS (O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC)
#define ASC_LOG_MODE 0600

#define ASC_UNIX_FAMILY 1
/* These are SOCK_DGRAM, SOCK_NONBLOCK and SOCK_CLOEXEC. */
#define ASC_COLLECTOR_SOCKET_TYPE (2 | O_NONBLOCK | O_CLOEXEC)
/* A sender waits this long for room in the collector's queue, and then writes to the log. */
#define ASC_COLLECTOR_MILLISECONDS 100

#define ASC_UNIT_NAME_SIZE 256

/* Where a system service sends its events. seal/collector.h fills it in. */
struct asc_collector {
    /* This is empty unless there is a collector, and the process is a service's. */
    char unit[ASC_UNIT_NAME_SIZE];
    /* The second address is the first one's path as an abstract name, for use inside a chroot. */
    struct {
        uint16_t family;
        char path[108];
    } addresses[2];
    uint32_t address_size;
};

/* All that the SIGSYS handler needs in order to explain a refusal. It grants nothing. */
struct asc_context {
    struct asc_file_identity standard_error;
    char log[ASC_LOG_PATH_SIZE];
    char missing_directories[ASC_LOG_DIRECTORIES]
                            /*
                             * These directories above the log don't exist yet. The outermost comes
                             * first.
                             */
                            [ASC_LOG_PATH_SIZE];
    struct {
        uint64_t start, end, bias;
        uint64_t path; /* This is an offset in `paths`. */
    } code[16];
    char paths[1040]; /* The program's path comes first. */
    /* An older runtime ignores this, and an older helper may have put more paths here. */
    struct asc_collector collector;
};
_Static_assert(sizeof(struct asc_context) == ASC_PAGE_SIZE, "the context fills one page");

static inline bool asc_has_collector(const struct asc_collector *collector) {
    return collector->unit[0] && collector->addresses[0].family == ASC_UNIX_FAMILY;
}

enum asc_answer {
    ASC_REFUSED,
    ASC_ADMITTED,
    ASC_ADMITTED_AND_TRACED,
    ASC_ADD_FILTER_AND_ASK_AGAIN, /* Only ASC_ADMIT gets this answer. */
    ASC_ASK_DAEMON_FIRST,         /* Only ASC_ADMIT gets this answer. */
    ASC_DECLINED,                 /* ascd leaves the program to a verifier. */
    /* ascd has admitted the program, but a tracer must make the filter. */
    ASC_ADMITTED_TO_KERNEL,
    ASC_PAGES_GRANTED, /* A pager sends this, or ascd with the key in `message`. */
};

/* The filter's instructions follow this structure. */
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
