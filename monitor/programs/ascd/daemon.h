/* Declares what all parts of ascd share. Each worker has a copy, since it is a fork. */
#pragma once

#include <sys/un.h>

#include "kernel.h"
#include "verify/store.h"
#include "verify/tags.h"

struct daemon {
    struct kernel kernel;
    struct store store;
    struct sockaddr_un address;
    int root;
    int pid;
    bool has_key;
    uint32_t patience; /* A worker may take this many seconds. */
    uint32_t starts_per_user, processes_per_user;
};

#define FOR_EACH_LSM(each, daemon)                                                                 \
    for (const struct kernel *each = &(daemon)->kernel; each; each = each->older)

/* These counters are in the kernel's memory, so they outlast a restart. */
enum tally { ADMITTED, DECLINED, REFUSED, LOSSES_LOGGED };

static inline void tally(const struct daemon *daemon, enum tally which) {
    __atomic_fetch_add(&daemon->kernel.memory->tallies[which], 1, __ATOMIC_RELAXED);
}

struct protection;
/* Serves clients and protected paths, and returns after SIGTERM or SIGINT. */
bool serve(struct daemon *daemon, struct protection *protection, struct failure *failure);

/* Runs in a worker, and answers one client, which may stall or send anything. */
void answer_client(const struct daemon *daemon, int channel, uint64_t ticket);
void send_status(const struct daemon *daemon, int channel);
bool print_status(const struct sockaddr_un *address, struct failure *failure);
