/* ascd loads the kernel verifier, admits programs to it, and logs what it refuses. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "protect.h"
#include "support.h"

#define USAGE_ERROR 2

static const char usage[] =
    "usage: ascd [--store DIR] [--protect DIR]... [OPTION]...\n"
    "       ascd [--store DIR] --status | --unload\n"
    "       ascd --check\n"
    "Has the kernel check the rules of the programs that one store has sealed.\n\n"
    "  --store DIR               the store (default: $ASC_HOME, else /var/lib/asc)\n"
    "  --protect DIR             let only intact hardened programs run from below DIR\n"
    "  --starts-per-user N       at one time; the others use a verifier of their own (64)\n"
    "  --processes-per-user N    past which a program gets the tracer, except for root (4096)\n"
    "  --capacity N              processes in all, when the LSM is loaded (kernel.threads-max)\n"
    "  --patience SECONDS        with a client that stalls (30)\n"
    "  --check                   fail, and say why, unless this kernel can run the LSM\n"
    "  --status                  print the running daemon's figures as JSON\n"
    "  --unload                  take the LSM out of the kernel, once nothing uses it\n";

struct options {
    const char *store;
    uint32_t capacity;
    enum { SERVE, CHECK, STATUS, UNLOAD } command;
};

static bool read_number(uint32_t *number, const char *name, uint32_t most,
                        struct failure *failure) {
    char *end;
    unsigned long value = strtoul(optarg, &end, 10);
    *number = (uint32_t)value;
    return (!*end && value > 0 && value <= most) ||
           fail(failure, "`%s` is no value for --%s; give a number from 1 to %u", optarg, name,
                most);
}

static bool read_options(int count, char **arguments, struct options *options,
                         struct daemon *daemon, struct protection *protection,
                         struct failure *failure) {
    static const struct option known[] = {
        {"store", required_argument, NULL, 's'},
        {"protect", required_argument, NULL, 'p'},
        {"starts-per-user", required_argument, NULL, 'S'},
        {"processes-per-user", required_argument, NULL, 'P'},
        {"capacity", required_argument, NULL, 'c'},
        {"patience", required_argument, NULL, 't'},
        {"check", no_argument, NULL, 'k'},
        {"status", no_argument, NULL, 'i'},
        {"unload", no_argument, NULL, 'u'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const uint32_t most_processes = 1 << 22;
    bool is_valid = true;
    for (int letter, at = 0;
         is_valid && (letter = getopt_long(count, arguments, ":h", known, &at)) >= 0;)
        if (letter == 's')
            options->store = optarg;
        else if (letter == 'p')
            is_valid = protection_add(protection, optarg, failure);
        else if (letter == 'S')
            is_valid = read_number(&daemon->starts_per_user, known[at].name, 1024, failure);
        else if (letter == 'P')
            is_valid =
                read_number(&daemon->processes_per_user, known[at].name, most_processes, failure);
        else if (letter == 'c')
            is_valid = read_number(&options->capacity, known[at].name, most_processes, failure);
        else if (letter == 't')
            is_valid = read_number(&daemon->patience, known[at].name, ASC_DAEMON_TIMEOUT, failure);
        else if (letter == 'k')
            options->command = CHECK;
        else if (letter == 'i' || letter == 'u')
            options->command = letter == 'i' ? STATUS : UNLOAD;
        else if (letter == 'h')
            exit(fputs(usage, stdout) < 0);
        else
            is_valid = fail(failure, "`%s` %s; see `ascd --help`", arguments[optind - 1],
                            letter == ':' ? "needs a value" : "is no option");
    return is_valid && (optind == count ||
                        fail(failure, "`%s` is no option; see `ascd --help`", arguments[optind]));
}

static bool set_up(struct daemon *daemon, const char *store, uint32_t capacity,
                   struct failure *failure) {
    daemon->root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!store_open(&daemon->store, daemon->root, store, 0, failure) ||
        !kernel_open(&daemon->kernel, store, capacity, failure))
        return false;
    struct asc_lsm_memory *memory = daemon->kernel.memory;
    const struct asc_lsm_identity root = kernel_identify(&daemon->kernel, daemon->root);
    memory->root_device = root.device;
    memory->root_inode = root.inode;
    return as_pattern(memory->socket, sizeof memory->socket, daemon->address.sun_path, "");
}

static bool run(struct daemon *daemon, struct protection *protection, const struct options *options,
                struct failure *failure) {
    if (options->command == CHECK)
        return check_support(failure);
    SCOPED_MEMORY char *store = realpath(options->store, NULL);
    if (!store)
        return fail(failure,
                    "can't open the store %s: %m; harden a program as root, which makes it",
                    options->store);
    char *socket = daemon->address.sun_path;
    const int room = sizeof daemon->address.sun_path;
    if (snprintf(socket, (size_t)room, "%s/" ASC_SOCKET_NAME, store) >= room)
        return fail(failure, "the path %s is too long for a socket in it; use a shorter one",
                    store);
    if (options->command == STATUS)
        return print_status(&daemon->address, failure);
    if (geteuid() != 0)
        return fail(failure, "only root can load an LSM; run ascd as root, or as a service");
    if (options->command == UNLOAD)
        return kernel_unload(store, failure);
    /* Each file that a worker checks is held open meanwhile. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = 4096, .rlim_max = 4096});
    prctl(PR_SET_DUMPABLE, 0);
    umask(0022);
    return set_up(daemon, store, options->capacity, failure) &&
           protection_start(protection, &daemon->kernel, failure) &&
           serve(daemon, protection, failure);
}

int main(int count, char **arguments) {
    const char *home = getenv("ASC_HOME");
    struct options options = {.store = home && *home ? home : "/var/lib/asc"};
    struct daemon daemon = {.address.sun_family = AF_UNIX,
                            .pid = getpid(),
                            .patience = ASC_DAEMON_TIMEOUT,
                            .starts_per_user = 64,
                            .processes_per_user = 4096};
    struct protection protection = {0};
    struct failure failure = {"libsodium can't start; allow getrandom"};
    bool is_understood = read_options(count, arguments, &options, &daemon, &protection, &failure);
    if (is_understood && sodium_init() >= 0 && run(&daemon, &protection, &options, &failure))
        return EXIT_SUCCESS;
    fprintf(stderr, "ascd: %s\n", failure.message);
    return is_understood ? EXIT_FAILURE : USAGE_ERROR;
}
