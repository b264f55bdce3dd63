/* Finds the rules that are in force, and puts the process under them. */
#include "domain.h"

#include <linux/mman.h>

#include "admission/overtaken.h"
#include "verify/verify.h"

/* These flags of landlock_restrict_self are newer than Debian 12's headers. */
#define LOG_AFTER_EXEC (1u << 1)
#define ALL_THREADS (1u << 3)

/* A unit's filter may kill for Landlock's calls, so only a program that uses it may ask. */
static long abi_for(const struct asc_header *header) {
    return header->landlocked ? SYSCALL(landlock_create_ruleset, NULL, 0, ASC_LANDLOCK_VERSION) : 0;
}

static struct asc_header left_by(const struct asc_header *header, long abi) {
    struct asc_header left = *header;
    asc_leave_to_landlock(&left, abi);
    return left;
}

struct asc_header header_left_by_landlock(const struct asc_header *header) {
    return left_by(header, abi_for(header));
}

enum remaining_rules rules_left_by_landlock(const struct asc_table *table) {
    const struct asc_header left = header_left_by_landlock(table->header);
    if (asc_traces_signals(&left))
        return RULES_FOR_TRACER;
    return asc_has_deep_rules(&left) ? RULES_FOR_ASCD_OR_TRACER : NO_RULES;
}

void require_same_share(void) {
    const struct asc_header *loaded = loaded_table() ? loaded_table()->header : NULL;
    struct asc_header current;
    /* Without Landlock, the helper's table is the only one that counts. */
    if (loaded && (!read_current_header(&current) || ((loaded->landlocked || current.landlocked) &&
                                                      !asc_divide_rules_alike(loaded, &current))))
        refuse("", ASC_OVERTAKEN, 0, ASC_START_AGAIN);
}

static void restrict_self(long ruleset, long abi) {
    /* By default, the kernel logs refusals only until the first exec. */
    uint32_t flags = (abi >= ASC_LANDLOCK_AUDIT_LOG ? LOG_AFTER_EXEC : 0) |
                     (abi >= ASC_LANDLOCK_ALL_THREADS ? ALL_THREADS : 0);
    struct stat threads;
    /* /proc/self/task has two links, plus one for each thread. */
    if (!(flags & ALL_THREADS) &&
        (SYSCALL(stat, "/proc/self/task", &threads) < 0 || threads.st_nlink != 2 + 1))
        refuse("", "a library has started threads, which this kernel's Landlock would leave free",
               0, USE_THE_TRACER);
    long result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result == -EPERM && give_up_new_privileges())
        result = SYSCALL(landlock_restrict_self, ruleset, flags);
    if (result == -E2BIG)
        refuse("", "16 of its ancestors have Landlock rules already, which is the kernel's limit",
               0, "start it from outside their process tree");
    if (result < 0)
        refuse("", "the kernel refused the Landlock rules", result, USE_THE_TRACER);
}

static void enter_domain(const struct asc_table *table, const struct asc_context *handler,
                         void (*add_filter)(struct sock_fprog)) {
    const struct asc_header *header = table->header;
    if (!header->landlocked && !asc_traces_signals(header))
        return;
    long abi = abi_for(header);
    const struct domain domain = {.table = table,
                                  .abi = abi,
                                  .taken = asc_taken_by_landlock(header, abi),
                                  .left = left_by(header, abi).restricted,
                                  .is_traced = !handler};
    /* A sandbox may hide Landlock from the program, but not from a helper that relies on it. */
    if (header->landlocked && abi < ASC_LANDLOCK_FILES)
        refuse("", "this program needs Landlock, as in Linux 5.19 or later", abi,
               "run `asc doctor`, or " USE_THE_TRACER);
    if (domain.taken) {
        long ruleset = make_ruleset(&domain, handler);
        restrict_self(ruleset, abi);
        close_untracked(ruleset);
    }
    struct asc_assembler assembler = {0};
    add_filter(compile_guard(&assembler, &domain));
}

/* An ancestor's rules could refuse or count an open of the later seal, so its tracer reads that. */
static void enter_by_tracers_table(const struct asc_context *handler,
                                   void (*add_filter)(struct sock_fprog)) {
    const struct asc_placed_table *placed;
    long address = SYSCALL(mmap, NULL, sizeof *placed, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    placed = (const void *)address;
    struct asc_table table;
    if (address < 0 ||
        SYSCALL(prctl, ASC_LOADING, ASC_ASKS_FOR_ANY_TABLE, &preamble, placed) != ASC_LOADING ||
        asc_table_parse(&table, placed->table, placed->size))
        refuse("", "the program can't read its seal in the store", 0,
               "start it outside any sandbox that hides the store, or " REINSTALL);
    enter_domain(&table, handler, add_filter);
    SYSCALL(munmap, placed, sizeof *placed);
}

void enter_landlock(const struct asc_context *handler, void (*add_filter)(struct sock_fprog)) {
    struct asc_table own;
    if (loaded_table())
        enter_domain(loaded_table(), handler, add_filter);
    else if (asc_table_parse(&own, own_table(), preamble.table_size))
        refuse("", "the program's table is damaged", 0, REINSTALL);
    else if (has_later_seal(&own))
        enter_by_tracers_table(handler, add_filter);
    else
        enter_domain(&own, handler, add_filter);
}
