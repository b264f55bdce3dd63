/*
 * Puts exec_gate in front of libc's execve. The runtime finds that function by its name, so it
 * needs no file, and works with each later libc. policygen/detours/redirects_x86_64.py knows the
 * same code.
 */
#include "deployment.h"
#include "support/exports.h"
#include "support/link_map.h"
#include "support/patch.h"
#include "verify/verify.h"
#include "zone/zone.h"

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define SUB_RSP_8 "\x48\x83\xec\x08"
#define PUSH_RAX "\x50"
#define LOAD_EXECVE "\xb8\x3b\0\0\0"
#define LOAD_GETPPID "\xb8\x6e\0\0\0"
#define SYSCALL_AND_RET "\x0f\x05\xc3"

/* Returns the address after these bytes, or `code` itself if they aren't there. */
#define SKIP(code, bytes)                                                                          \
    ((code) + (asc_equal((const void *)(code), bytes, sizeof bytes - 1) ? sizeof bytes - 1 : 0))

enum { JMP = 0xe9, NOP = 0x90 };

struct __attribute__((packed)) near_jump {
    uint8_t opcode;
    int32_t distance;
};

struct __attribute__((packed)) far_jump {
    uint8_t code[6];
    uintptr_t target;
};

struct __attribute__((packed)) stub {
    struct far_jump to_gate;
    uint8_t moved[12];
    struct far_jump back;
};

/* The first instructions of execve. The last of them loads the call's number. */
struct prologue {
    uintptr_t start, end;
    uintptr_t next; /* The function goes on here. */
};

extern const char exec_gate[];

struct libc_code libc_code;
_Static_assert(offsetof(struct libc_code, execve) == 0, "exec_gate jumps through this field");

static struct asc_exec_patch patch;
_Static_assert(sizeof patch.stub == sizeof(struct stub), "the tracer writes the whole stub");

static enum { NOT_PENDING, WANTED, REQUIRED } pending;

static uintptr_t find_gate(uintptr_t getppid) {
    const uintptr_t load = SKIP(getppid, ENDBR64), gate = SKIP(load, LOAD_GETPPID);
    return gate != load && SKIP(gate, SYSCALL_AND_RET) != gate ? gate : 0;
}

static bool read_prologue(uintptr_t execve, struct prologue *prologue) {
    const uintptr_t start = SKIP(execve, ENDBR64);
    const uintptr_t load =
        SKIP(start, SUB_RSP_8) != start ? SKIP(start, SUB_RSP_8) : SKIP(start, PUSH_RAX);
    const uintptr_t end = SKIP(load, LOAD_EXECVE);
    *prologue = (struct prologue){.start = start, .end = end, .next = end};
    /* The recorder of protected variables has put its own jump there. */
    const struct near_jump *hook = (const void *)load;
    if (RECORDS && hook->opcode == JMP)
        prologue->next = load + sizeof *hook + (uintptr_t)(int64_t)hook->distance;
    return prologue->next != load;
}

/* Only a C library defines both functions in these forms. */
static bool find_libc(const struct process_start *start, struct prologue *prologue) {
    const struct debug_state *state = find_debug_state(start);
    for (const struct link_map *map = state ? state->first : NULL; map; map = map->next) {
        const Elf64_Dyn *dynamic = (const void *)map->dynamic;
        const uintptr_t execve = find_export(map->bias, dynamic, "execve");
        const uintptr_t getppid = execve ? find_export(map->bias, dynamic, "getppid") : 0;
        if (getppid && (libc_code.gate = find_gate(getppid)) && read_prologue(execve, prologue))
            return true;
    }
    return false;
}

static struct far_jump jump_to(uintptr_t target) {
    return (struct far_jump){.code = {0xff, 0x25}, .target = target};
}

/* Returns zero, or minus errno. */
static long prepare_patch(const struct prologue *prologue) {
    const uintptr_t code = prologue->start;
    long page = map_within_reach(page_floor(code), ASC_PAGE_SIZE, sizeof(struct stub),
                                 is_in_zone(code) ? take_from_zone(sizeof(struct stub)) : 0);
    if (page < 0)
        return page;
    struct stub stub = {.to_gate = jump_to((uintptr_t)exec_gate), .back = jump_to(prologue->next)};
    __builtin_memset(stub.moved, NOP, sizeof stub.moved);
    __builtin_memcpy(stub.moved, (const void *)code, prologue->end - code);
    const struct near_jump jump = {.opcode = JMP,
                                   .distance = (int32_t)((uintptr_t)page - code - sizeof jump)};
    patch.stub_address = (uintptr_t)page;
    patch.jump_address = code;
    __builtin_memcpy(patch.stub, &stub, sizeof stub);
    __builtin_memcpy(&patch.jump, (const void *)code, sizeof patch.jump);
    __builtin_memcpy(&patch.jump, &jump, sizeof jump);
    libc_code.execve = (uintptr_t)page + offsetof(struct stub, moved);
    return 0;
}

static long write_patch(struct patcher patcher) {
    write_code(&patcher, patch.stub_address, patch.stub, sizeof patch.stub);
    write_code(&patcher, patch.jump_address, &patch.jump, sizeof patch.jump);
    const long result = end_patching(&patcher);
    if (result == 0)
        note_moved_code(patch.jump_address, libc_code.execve);
    return result;
}

static _Noreturn void refuse_unpatched(long result) {
    refuse(deployment.program,
           " can't divert libc's execve, so it could run unhardened programs after an upgrade",
           result, "allow either writable code (MemoryDenyWriteExecute=no) or /proc/self/mem");
}

void redirect_execs(const struct process_start *start) {
    /*
     * A later seal may let the program execute others. Under an ancestor's rules that seal isn't
     * read, and the function is diverted in case.
     */
    const bool is_watched = SYSCALL(prctl, ASC_LOADING, ASC_ASKS_IF_WATCHED) > ASC_LOADING;
    const struct asc_table *table = is_watched ? NULL : sealed_table();
    const bool is_required = (table ? table->header : own_header())->flags & ASC_FLAG_REDIRECTS;
    if (!is_required && !is_watched)
        return;
    struct prologue prologue;
    if (!find_libc(start, &prologue)) {
        if (is_required)
            refuse(deployment.program, " can't find libc's execve, to redirect its execs", 0,
                   "remove any breakpoint there, or " HARDEN_AGAIN);
        return;
    }
    long result = prepare_patch(&prologue);
    if (result == 0) {
        /* An ancestor's rules would refuse /proc/self/mem, and may do so by killing. */
        result = write_patch(is_watched ? (struct patcher){.memory = -1} : begin_patching());
        if (result < 0 && is_watched)
            pending = is_required ? REQUIRED : WANTED;
    }
    if (result < 0 && is_required && !pending)
        refuse_unpatched(result);
}

const struct asc_exec_patch *pending_exec_patch(void) {
    return pending ? &patch : NULL;
}

void require_redirects(void) {
    if (pending == REQUIRED &&
        !asc_equal((const void *)patch.jump_address, &patch.jump, sizeof patch.jump))
        refuse_unpatched(0);
}
