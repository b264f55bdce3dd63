/*
 * The program's side of decryption. It maps the pages that a helper decrypts, and never sees a key.
 */
#include "runtime.h"

#include <linux/fcntl.h>
#include <linux/memfd.h>
#include <linux/mman.h>

static const struct asc_encryption *own_encryption(void) {
    return (const struct asc_encryption *)own_table() - 1;
}

/* Spawns a decryption helper, and returns the socket to it. */
static long ask_own_helper(const char *path, char **environment, long memory,
                           struct asc_reply *reply) {
    step_aside("the program is encrypted");
    long process = open_own_process();
    uint64_t all = ~0ull, original;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &original, sizeof all);
    struct verifier helper;
    spawn_verifier(&helper, path, "open", environment, process);
    SYSCALL(close, process);
    const struct asc_page_request request = {
        .version = ASC_FORMAT_VERSION,
        .pid = (int32_t)SYSCALL(getpid),
        .preamble = (uintptr_t)&preamble,
        .memory = memory,
    };
    SYSCALL(sendto, helper.channel, &request, sizeof request, MSG_NOSIGNAL);
    long size = SYSCALL(read, helper.channel, reply, sizeof *reply);
    require_answer(&helper, size == sizeof *reply);
    if (reply->answer == ASC_PAGES_GRANTED)
        leave_verifier(&helper);
    else
        reap_verifier(&helper);
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &original, NULL, sizeof original);
    return helper.channel;
}

static void map_runs(long memory) {
    const struct asc_encryption *encryption = own_encryption();
    const struct asc_run *runs = (const struct asc_run *)encryption - encryption->run_count;
    for (const struct asc_run *run = runs; run < runs + encryption->run_count; run++) {
        uintptr_t start = (uintptr_t)&preamble - encryption->base + run->address;
        /* The mapping is private, so that no process can change the code of its forks. */
        long result =
            SYSCALL(mmap, start, run->size, PROT_READ | (run->is_executable ? PROT_EXEC : 0),
                    MAP_PRIVATE | MAP_FIXED, memory, run->address - runs->address);
        if (result < 0 || (result = SYSCALL(madvise, start, run->size, MADV_DONTDUMP)) < 0)
            refuse("", "can't map the decrypted pages", result,
                   "let the program use madvise, and map a memory file as code");
    }
}

long map_decrypted_pages(const char *verifier, char **environment, struct asc_reply *reply) {
    long memory = SYSCALL(memfd_create, "asc-pages", MFD_CLOEXEC), channel = -1;
    /* Each mapping keeps this lock alive, so the helper gets it once the last process has gone. */
    long result = memory < 0 ? memory : SYSCALL(flock, memory, LOCK_SH);
    if (result < 0)
        refuse("", "can't make memory for the decrypted pages", result,
               "allow memfd_create and flock, and leave seven descriptors free");

    /*
     * An ancestor's rules might keep this program's own helper from the key, so the ancestor's
     * tracer is asked first.
     */
    reply->message[0] = '\0';
    long answer = SYSCALL(prctl, ASC_ADMIT, &preamble, reply, ASC_WANTS_PAGES, memory) - ASC_ADMIT;
    if (answer < 0) {
        channel = ask_own_helper(verifier, environment, memory, reply);
        answer = reply->answer;
    }
    if (answer != ASC_PAGES_GRANTED)
        pass_on_refusal(reply->message);

    map_runs(memory);
    close_untracked(memory);
    if (channel < 0 || own_encryption()->slot_count)
        return channel;
    close_untracked(channel);
    return -1;
}

void start_paging(long pager) {
    if (own_encryption()->slot_count &&
        SYSCALL(prctl, ASC_ADMIT, &preamble, NULL, ASC_STARTS_PAGING, pager) !=
            ASC_ADMIT + ASC_PAGES_GRANTED)
        /* Without a pager, absent pages would read as zeros. */
        die();
}
