/* Patches the hooks into the libraries in memory, since asc never changes a library's file. */
#include "recorder.h"

#include <linux/fcntl.h>
#include <linux/mman.h>

/* These are the first fields of link_map and r_debug, which glibc and musl have in common. */
struct link_map {
    uintptr_t bias;
    const char *name;
    uintptr_t dynamic;
    const struct link_map *next;
};

struct debug_state {
    int version;
    const struct link_map *first;
};

/*
 * A range of code that is being patched. Where a service forbids writable code, /proc/self/mem can
 * still write it.
 */
struct patch {
    uintptr_t start;
    size_t size;
    long memory; /* a descriptor of /proc/self/mem, or -1 if the pages are writable */
};

static void require(long result) {
    if (result < 0)
        refuse("", "can't put the hooks for protected variables into the libraries", result,
               "allow either writable code (MemoryDenyWriteExecute=no) or writing /proc/self/mem");
}

static struct patch begin_patch(uintptr_t start, size_t size) {
    if (SYSCALL(mprotect, start, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
        return (struct patch){.start = start, .size = size, .memory = -1};
    long memory = SYSCALL(open, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
    require(memory);
    return (struct patch){.start = start, .size = size, .memory = memory};
}

static void write_code(struct patch patch, uintptr_t address, const void *code, size_t size) {
    if (patch.memory < 0)
        __builtin_memcpy((void *)address, code, size);
    else
        require(SYSCALL(pwrite64, patch.memory, code, size, address) == (long)size ? 0 : -EIO);
}

static void end_patch(struct patch patch) {
    if (patch.memory < 0)
        require(SYSCALL(mprotect, patch.start, patch.size, PROT_READ | PROT_EXEC));
    else
        close_untracked(patch.memory);
}

static bool is_same_library(const struct asc_library *library, const struct link_map *loaded) {
    const struct asc_redirect *redirects = from_preamble(library->redirects);
    bool is_same = loaded->dynamic - loaded->bias == library->dynamic;
    for (uint32_t i = 0; is_same && i < library->redirect_count; i++)
        is_same = asc_equal((const void *)(loaded->bias + redirects[i].address),
                            redirects[i].original, redirects[i].size);
    return is_same;
}

/* Maps `size` bytes that a five-byte jump can reach from anywhere in the code. */
static uintptr_t map_within_reach(uintptr_t code, size_t code_size, size_t size) {
    const uintptr_t step = 1 << 20, reach = NEAR_JUMP_REACH - code_size - size;
    for (uintptr_t distance = 0; distance < reach; distance += step) {
        /* The kernel's own choice is nearly always next to the libraries. */
        long start = SYSCALL(mmap, distance ? code - distance : 0, size, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1);
        require(start);
        if ((uintptr_t)start - code + reach < 2 * reach)
            return (uintptr_t)start;
        SYSCALL(munmap, start, size);
    }
    require(-ENOMEM);
    return 0;
}

/*
 * The stubs lie in the program, which is too far away for a five-byte jump. So each site jumps to a
 * far jump near its library. Returns the address of the first far jump.
 */
static uintptr_t make_far_jumps(const struct asc_library *library, uintptr_t bias) {
    const struct asc_redirect *redirects = from_preamble(library->redirects);
    size_t size = library->redirect_count * sizeof(struct far_jump);
    struct patch jumps =
        begin_patch(map_within_reach(bias + library->code, library->code_size, size), size);
    for (uint32_t i = 0; i < library->redirect_count; i++) {
        struct far_jump jump = far_jump_to((uintptr_t)from_preamble(redirects[i].stub));
        write_code(jumps, jumps.start + i * sizeof jump, &jump, sizeof jump);
    }
    end_patch(jumps);
    return jumps.start;
}

static void redirect(const struct asc_library *library, uintptr_t bias) {
    uint64_t *slots = (uint64_t *)from_preamble(library->slots);
    for (uint32_t i = 0; i < library->slot_count; i++)
        slots[i] += bias;
    uintptr_t jumps = make_far_jumps(library, bias);
    struct patch code = begin_patch(bias + library->code, library->code_size);
    const struct asc_redirect *redirects = from_preamble(library->redirects);
    for (uint32_t i = 0; i < library->redirect_count; i++) {
        struct asc_redirect own = redirects[i];
        if (own.stub)
            write_jump(own.replacement, own.size, bias + own.address,
                       jumps + i * sizeof(struct far_jump));
        write_code(code, bias + own.address, own.replacement, own.size);
    }
    end_patch(code);
}

void redirect_libraries(const struct asc_recording *recording) {
    if (!recording->library_count)
        return;
    const struct debug_state *state =
        *(const struct debug_state *const *)from_preamble(recording->debug_slot);
    const void *slots = from_preamble(recording->slots);
    require(SYSCALL(mprotect, slots, recording->slots_size, PROT_READ | PROT_WRITE));
    const struct asc_library *library = from_preamble(recording->libraries);
    for (uint32_t i = 0; i < recording->library_count; i++, library++) {
        const struct link_map *loaded = state ? state->first : NULL;
        while (loaded && !is_same_library(library, loaded))
            loaded = loaded->next;
        if (loaded)
            redirect(library, loaded->bias);
        else if (library->is_required)
            refuse(from_preamble(library->path),
                   " has changed since the program was hardened, so the policy is stale", 0,
                   "run asc-install on the original program again (`asc undo` gives it back)");
    }
    require(SYSCALL(mprotect, slots, recording->slots_size, PROT_READ));
}
