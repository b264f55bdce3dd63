/* The code that every hardened program carries. It runs first, and has no libc. */
#pragma once

#pragma GCC visibility push(hidden)

#include "core/event.h"
#include "core/protocol.h"
#include "linux_x86_64.h"

/* Placed by runtime.ld. */
extern const struct asc_preamble preamble;
extern struct asc_context context;
_Static_assert(sizeof preamble == 512, "runtime.ld reserves this much");

/* To be believed only once the verifier has checked the file. */
static inline const struct asc_seal *own_table(void) {
    return (const void *)((uintptr_t)&preamble + preamble.table_offset);
}

static inline const struct asc_header *own_header(void) {
    return (const void *)(own_table() + 1);
}

static inline bool starts_with(const char *string, const char *prefix) {
    while (*prefix && *string == *prefix)
        string++, prefix++;
    return !*prefix;
}

/* Writes "asc: <subject><cause> (errno N); <remedy>" to standard error. */
void warn(const char *subject, const char *cause, long result, const char *remedy);
/* Does that, and ends the process with ASC_NOT_ADMITTED. */
_Noreturn void refuse(const char *subject, const char *cause, long result, const char *remedy);
/* The same with what a verifier has said. Only a tracer may have failed to say anything. */
_Noreturn void pass_on_refusal(char message[ASC_MESSAGE_SIZE]);

#define VERIFIER_PATH_SIZE (ASC_STORE_PATH_SIZE + sizeof "/" ASC_VERIFIER_NAME)

/* Writes the verifier's path, or refuses a store that someone else could have altered. */
void find_verifier(char path[VERIFIER_PATH_SIZE]);

struct verifier {
    const char *path, *job;
    char *environment[3];
    long channel;        /* our end of the socket */
    long keeper;         /* our child, and the verifier's parent */
    bool is_init;        /* this process is PID 1 */
    long inherited[2];   /* by the verifier, as ASC_CHANNEL_FD and ASC_PROCESS_FD */
    volatile long error; /* written by the children, which share this memory */
    _Alignas(16) char keeper_stack[1024];
};

/* `subject` is the descriptor of what it is to admit or work on. */
void spawn_verifier(struct verifier *verifier, const char *path, const char *job,
                    char **environment, long subject);
/* The subject for one that inspects this process. */
long open_own_process(void);
/* Refuses the start if the verifier could not be run, or has not answered. */
void require_answer(const struct verifier *verifier, bool has_answered);
/* Parts from a verifier that stays, as the tracer or a worker. */
void leave_verifier(const struct verifier *verifier);
/* Waits for one that exits. This works under the filter too. */
void reap_verifier(const struct verifier *verifier);

/* A connection to ascd, which lasts until the ticket has been redeemed. */
struct daemon {
    long channel;
    uint64_t ticket; /* zero unless ascd has admitted the program */
};

bool has_daemon(void);
/* Returns the size of the reply, or less if there is none. */
long ask_daemon(struct daemon *daemon, struct asc_request request, void *reply, size_t size);
/* Puts the process under the LSM if it has a ticket, and hangs up. */
void leave_daemon(const struct daemon *daemon);
/* For a descriptor of the runtime's, whose closing must not count as a move of the program's. */
void close_unseen(long fd);

/*
 * Maps an encrypted program's plain pages over their ciphertext. Returns the socket of a pager
 * that the tracer has yet to hear of, or -1.
 */
long open_pages(const char *verifier, char **environment, struct asc_reply *reply);
/* After admission. The tracer closes that socket. */
void start_paging(long pager);

/* Only where it is needed, since it disarms setuid children. */
bool give_up_new_privileges(void);
/* Does nothing unless the table asks for it. `log` stays open to the reporter. */
void enter_landlock(const char *log);

void install_reporter(const struct asc_context *prepared);
/* These two need SIGSYS to be blocked. The event lacks what any event of this process has. */
_Noreturn void report_and_die(struct asc_event *event);
_Noreturn void die(void);
