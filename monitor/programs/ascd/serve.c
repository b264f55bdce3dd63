/*
 * ascd's main loop. It never blocks on a client: each client and each file gets a worker with a
 * deadline.
 */
#include <bpf/bpf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "events.h"
#include "key.h"
#include "policies.h"
#include "protect.h"

#define MAX_WORKERS 1024
#define KEPT_FOR_ROOT 128
#define TIDY_MILLISECONDS 5000

static struct worker {
    int pid;
    int file; /* The worker checks this file. It is -1 for a worker with a client. */
    uint32_t user;
    uint64_t ticket;
} workers[MAX_WORKERS];
static size_t worker_count;

struct server {
    struct daemon *daemon;
    struct protection *protection;
    int listener, signals, events, key_watch;
};

/*
 * Returns as fork does. The worker closes the daemon's listener and lock, which would block the
 * next ascd if the worker outlived this one.
 */
static int start_worker(struct server *server, struct worker worker) {
    worker.pid = worker_count < MAX_WORKERS ? fork() : -1;
    if (worker.pid > 0)
        workers[worker_count++] = worker;
    if (worker.pid == 0) {
        close(server->listener);
        close(server->protection->executions);
        close(server->daemon->kernel.home);
        alarm(server->daemon->patience);
    }
    return worker.pid;
}

static bool has_room_for(const struct daemon *daemon, uint32_t user) {
    size_t count = 0;
    for (size_t i = 0; i < worker_count; i++)
        count += workers[i].file < 0 && workers[i].user == user;
    return count < daemon->starts_per_user &&
           worker_count < MAX_WORKERS - (user ? KEPT_FOR_ROOT : 0);
}

/* A client that is hung up on starts a verifier of its own, as it would without ascd. */
static void take_client(struct server *server) {
    SCOPED_FD channel = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    if (getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return;
    struct worker worker = {.file = -1, .user = peer.uid};
    randombytes_buf(&worker.ticket, sizeof worker.ticket);
    int pid = has_room_for(server->daemon, peer.uid) ? start_worker(server, worker) : -1;
    if (pid < 0)
        tally(server->daemon, DECLINED);
    if (pid == 0) {
        answer_client(server->daemon, channel, worker.ticket);
        _exit(EXIT_SUCCESS);
    }
}

static void take_execution(struct server *server) {
    int file = protection_next(server->protection);
    int pid = file < 0 ? 1 : start_worker(server, (struct worker){.file = file});
    if (pid < 0)
        protection_release(server->protection, file);
    if (pid == 0) {
        protection_vouch(server->daemon, file);
        _exit(EXIT_SUCCESS);
    }
}

static void reap_workers(const struct server *server) {
    for (int pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        for (struct worker *worker = workers; worker < workers + worker_count; worker++) {
            if (worker->pid != pid)
                continue;
            if (worker->file >= 0)
                protection_release(server->protection, worker->file);
            else
                FOR_EACH_LSM (kernel, server->daemon)
                    bpf_map_delete_elem(kernel->tickets, &worker->ticket);
            *worker = workers[--worker_count];
            break;
        }
}

static bool is_outstanding(uint64_t ticket) {
    for (size_t i = 0; i < worker_count; i++)
        if (workers[i].ticket == ticket)
            return true;
    return false;
}

static void tidy(const struct daemon *daemon, const struct kernel *kernel, uint64_t uptime) {
    /* The clients of an ascd that was killed get their full time too. */
    FOR_EACH_KEY (ticket, kernel->tickets)
        if (uptime / 1000000000 >= daemon->patience && !is_outstanding(ticket))
            bpf_map_delete_elem(kernel->tickets, &ticket);
    SCOPED_FD lock = kernel_lock(kernel, LOCK_EX | LOCK_NB);
    if (lock >= 0)
        policies_stop_observing(kernel);
}

static void remove_idle_lsms(const struct server *server) {
    for (struct kernel **link = &server->daemon->kernel.older, *older; (older = *link);)
        if (kernel_is_idle(older)) {
            *link = older->older;
            events_close(server->daemon, server->events, older);
            kernel_remove(older);
        } else {
            link = &older->older;
        }
}

static bool listen_at(int listener, const struct sockaddr_un *address) {
    unlink(address->sun_path);
    mode_t mask = umask(0111);
    bool is_bound = bind(listener, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(mask);
    return is_bound && setsockopt(listener, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
           listen(listener, SOMAXCONN) == 0;
}

/* Speaks sd_notify's protocol, so that hardened services can wait for ascd. */
static void say_ready(void) {
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = name ? strlen(name) : 0;
    if (size == 0 || size > sizeof address.sun_path)
        return;
    memcpy(address.sun_path, name, size);
    address.sun_path[0] = name[0] == '@' ? '\0' : name[0];
    SCOPED_FD manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(manager, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size));
}

static int open_signals(void) {
    /* A client that has gone, a lease that is broken and a closed terminal are no reason to end. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGIO, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void run(struct server *server) {
    enum { SIGNALS, EVENTS, CLIENTS, EXECUTIONS, CHANGES, KEY };
    struct pollfd sources[] = {
        [SIGNALS] = {.fd = server->signals, .events = POLLIN},
        [EVENTS] = {.fd = server->events, .events = POLLIN},
        [CLIENTS] = {.fd = server->listener, .events = POLLIN},
        [EXECUTIONS] = {.fd = server->protection->executions, .events = POLLIN},
        [CHANGES] = {.fd = server->protection->changes, .events = POLLIN},
        [KEY] = {.fd = server->key_watch, .events = POLLIN},
    };
    struct signalfd_siginfo signal = {.ssi_signo = SIGCHLD};
    const uint64_t started = monotonic_nanoseconds();
    for (uint64_t tidied = started; signal.ssi_signo == SIGCHLD;) {
        poll(sources, ASC_COUNT(sources), TIDY_MILLISECONDS);
        if (sources[SIGNALS].revents && read(server->signals, &signal, sizeof signal) > 0)
            reap_workers(server);
        key_follow(server->daemon, server->key_watch);
        events_drain(server->daemon);
        if (sources[CHANGES].revents)
            protection_notice_changes(server->protection);
        if (sources[CLIENTS].revents)
            take_client(server);
        if (sources[EXECUTIONS].revents)
            take_execution(server);
        if (monotonic_nanoseconds() - tidied >= TIDY_MILLISECONDS * 1000000ull) {
            tidied = monotonic_nanoseconds();
            FOR_EACH_LSM (kernel, server->daemon)
                tidy(server->daemon, kernel, tidied - started);
            remove_idle_lsms(server);
        }
    }
}

bool serve(struct daemon *daemon, struct protection *protection, struct failure *failure) {
    struct server server = {
        .daemon = daemon,
        .protection = protection,
        .events = events_open(daemon),
        .listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .signals = open_signals(),
        .key_watch = key_watch(daemon),
    };
    if (server.events < 0 || server.signals < 0)
        return fail(failure, "can't wait for events: %m; allow epoll and signalfd");
    remove_idle_lsms(&server);
    key_follow(daemon, server.key_watch);
    if (!listen_at(server.listener, &daemon->address))
        return fail(failure, "can't listen at %s: %m; make the store writable",
                    daemon->address.sun_path);
    say_ready();
    fprintf(stderr, "%sascd: serving %s\n", getenv("JOURNAL_STREAM") ? "<6>" : "",
            daemon->store.path);
    run(&server);
    unlink(daemon->address.sun_path);
    return true;
}
