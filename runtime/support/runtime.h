/*
 * The runtime is the code that every hardened program carries. It runs before the program's entry
 * point, without libc.
 */
#pragma once

#pragma GCC visibility push(hidden)

#include "core/event.h"
#include "core/protocol.h"
#include "core/table.h"
#include "linux_x86_64.h"

/* runtime.ld places these two. */
extern const struct asc_preamble preamble;
extern struct asc_context context;
_Static_assert(sizeof preamble == 512, "runtime.ld reserves this much");

/*
 * The runtime's variables start as zeros. They are writable from open_variables to
 * freeze_variables, which must come before the filter. MUTABLE ones can stay writable.
 */
#define MUTABLE __attribute__((section(".mutable")))
void open_variables(void);
void freeze_variables(bool keeps_mutable_page);

/* The table can be trusted only after the verifier has checked the file. */
static inline const struct asc_seal *own_table(void) {
    return (const void *)((uintptr_t)&preamble + preamble.table_offset);
}

static inline const struct asc_header *own_header(void) {
    return (const void *)(own_table() + 1);
}

static inline uint64_t page_floor(uint64_t address) {
    return address & -(uint64_t)ASC_PAGE_SIZE;
}

static inline uint64_t page_ceiling(uint64_t address) {
    return page_floor(address + ASC_PAGE_SIZE - 1);
}

static inline bool starts_with(const char *string, const char *prefix) {
    while (*prefix && *string == *prefix) {
        string++;
        prefix++;
    }
    return !*prefix;
}

static inline const char *file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        name = *path == '/' ? path + 1 : name;
    return name;
}

/* Writes "asc: <subject><cause> (errno N); <remedy>" to standard error. */
void warn(const char *subject, const char *cause, long result, const char *remedy);
/* Writes the same line, and ends the process with ASC_NOT_ADMITTED. */
_Noreturn void refuse(const char *subject, const char *cause, long result, const char *remedy);
/* Refuses with a verifier's message. An empty message means that a tracer couldn't write one. */
_Noreturn void pass_on_refusal(char message[ASC_MESSAGE_SIZE]);

#define REINSTALL "run asc-install on the original program again"
#define RESEAL "as the store's owner, run `asc seal` on the program"
#define RESTORE_STORE "restore the store, or " REINSTALL

/* The longest name in the store is that of a later seal. */
#define STORE_FILE_PATH_SIZE (ASC_STORE_PATH_SIZE + sizeof ASC_SEALS_NAME + 2 * ASC_DIGEST_SIZE + 2)
#define VERIFIER_PATH_SIZE STORE_FILE_PATH_SIZE

/* Can only root or this user alter the store's path? Ask this before the next two. */
bool is_store_trusted(void);
/* Asks the same about a file in the store. */
bool is_trusted(const struct stat *status);
/* Writes the path of the store's file `name`, and returns it. */
const char *path_in_store(char path[STORE_FILE_PATH_SIZE], const char *name);
/* Writes the verifier's path, or refuses a store that someone else could have altered. */
void find_verifier(char path[VERIFIER_PATH_SIZE]);
/* Refuses a verifier that someone else could have altered. It may be missing. */
void vet_verifier(const char *path);

/*
 * Notes why the program can't admit itself, as "cause" or "cause; remedy", in case the verifier
 * can't be executed either. It returns false, so that a caller can write `return step_aside(...)`.
 */
bool step_aside(const char *reason);

/* A spawned helper program. Its job is "admit", "work" (as a worker) or "open" (to decrypt). */
struct verifier {
    const char *path, *job;
    char *environment[3];
    long channel;        /* the program's end of the socket */
    long intermediate;   /* the pid of the intermediate child, which is the verifier's parent */
    bool is_init;        /* this process is PID 1 */
    long inherited[2];   /* the verifier's ASC_CHANNEL_FD and ASC_PROCESS_FD */
    volatile long error; /* written by the children, which share this memory */
    _Alignas(16) char intermediate_stack[1024];
};

/* `subject` is a descriptor of the process to inspect, or of the access logs for a worker. */
void spawn_verifier(struct verifier *verifier, const char *path, const char *job,
                    char **environment, long subject);
/* Opens /proc/self, as the subject for a verifier. */
long open_own_process(void);
/* Refuses the start if the verifier could not be run, or has not answered. */
void require_answer(const struct verifier *verifier, bool has_answered);
/* Detaches from a verifier that stays, as the tracer, a worker or a decryption helper. */
void leave_verifier(const struct verifier *verifier);
/* Waits for a verifier that exits. This works under the filter too. */
void reap_verifier(const struct verifier *verifier);

/* A connection to ascd, which lasts until the ticket has been redeemed. */
struct daemon {
    long channel;
    uint64_t ticket; /* zero unless ascd has admitted the program */
};

bool has_daemon(void);
/* These two ask the kernel verifier itself, and so work while ascd is stopped. */
void give_up_key(enum asc_standing standing);
bool is_under_kernel_rules(void);
/* Returns the size of the reply, or at most zero if there is none. */
long ask_daemon(struct daemon *daemon, struct asc_request request, void *reply, size_t size);
/* Puts the process under the kernel verifier if it has a ticket, and closes the connection. */
void leave_daemon(const struct daemon *daemon);
/*
 * Closes one of the runtime's descriptors, so that no state rule counts it as the program's move.
 */
void close_untracked(long fd);

/*
 * Maps an encrypted program's decrypted pages over their ciphertext. Returns the socket of a pager
 * that the tracer doesn't know yet, or -1.
 */
long map_decrypted_pages(const char *verifier, char **environment, struct asc_reply *reply);
/* Call this after admission. The tracer takes the pager's socket, and closes it in the program. */
void start_paging(long pager);

/*
 * Call this only where the kernel requires it, since it disables setuid for the program's children.
 */
bool give_up_new_privileges(void);

/* The SIGSYS handler's gate is in the runtime's own code, unless this has moved it into a zone. */
void move_handler_gate(uintptr_t gate);
uintptr_t handler_site(void);

void install_sigsys_handler(const struct asc_context *prepared);
/* Under the LSM's rules, which may forbid both the log and the collector, ascd takes the events. */
void log_through_daemon(void);
/*
 * Explains an event on standard error and, if `logs`, to the collector or in the log. It fills in
 * the time, the process and the object if it knows one. Call it with all signals blocked.
 */
void report(struct asc_event *event, bool logs);
/* Blocks the signals itself, for a call that merely fails. */
void report_and_go_on(struct asc_event *event);
/* These two need SIGSYS to be blocked. */
_Noreturn void report_and_die(struct asc_event *event);
_Noreturn void die(void);
