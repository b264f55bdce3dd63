#include "view.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "affinity.h"
#include "circumstances.h"
#include "core/abi_x86_64.h"
#include "core/operation.h"
#include "shared/capture/machine.h"
#include "tracer/tracee.h"

static void destroy_view(void *data) {
    struct view *view = data;
    tokens_free(&view->tokens);
    free(view->shared);
    free(view);
}

struct view *view_of(const struct task *task) {
    static struct attachment_key key = {.destroy = destroy_view};
    static uint64_t serial;
    struct view *view = attachment_ensure(&task->group->attachments, &key, sizeof *view);
    if (!view->serial)
        *view = (struct view){.serial = ++serial, .maps = -1};
    return view;
}

void view_inherit(const struct task *parent, const struct task *child) {
    const struct view *from = view_of(parent);
    struct view *view = view_of(child);
    if (view == from)
        return;
    uint64_t serial = view->serial;
    *view = *from;
    view->serial = serial;
    view->shared = resize(NULL, from->shared_count, sizeof *view->shared);
    for (size_t i = 0; i < from->shared_count; i++)
        view->shared[i] = from->shared[i];
    tokens_copy(&view->tokens, &from->tokens);
}

bool view_leave(const struct task *task) {
    if (task_has_siblings(task))
        return false;
    placement_relax(task->group);
    return true;
}

static struct range find_runtime(int tid, uint64_t entry) {
    struct asc_preamble preamble;
    uint64_t start = entry - sizeof preamble;
    bool is_hardened = tracee_read_memory(tid, start, &preamble, sizeof preamble) &&
                       memcmp(preamble.magic, ASC_PREAMBLE_MAGIC, sizeof preamble.magic) == 0;
    return (struct range){start, is_hardened ? start + preamble.table_offset : start};
}

uint64_t view_start_image(const struct task *task) {
    struct view *view = view_of(task);
    tokens_free(&view->tokens);
    view->has_started = true;
    view->maps = -1;
    view->shared_count = 0;
    uint64_t random = 0;
    Elf64_auxv_t entry;
    for (uint64_t at = machine_auxiliary_vector(task->tid);
         tracee_read_memory(task->tid, at, &entry, sizeof entry) && entry.a_type != AT_NULL;
         at += sizeof entry) {
        if (entry.a_type == AT_SYSINFO_EHDR)
            tracee_write_memory(task->tid, at, &(Elf64_auxv_t){.a_type = AT_IGNORE}, sizeof entry);
        else if (entry.a_type == AT_BASE)
            view->loader = find_loader(task->tid, entry.a_un.a_val);
        else if (entry.a_type == AT_ENTRY)
            view->runtime = find_runtime(task->tid, entry.a_un.a_val);
        else if (entry.a_type == AT_RANDOM)
            random = entry.a_un.a_val;
    }
    return random;
}

/* Each side loads its own libraries, which may be the very thing that is patched. */
static bool only_loads(const struct asc_call *call) {
    switch (call->number) {
    case ASC_NR_open:
    case ASC_NR_openat:
        return asc_access_to_open(call->arguments[asc_operation_of(call->number)->flags]) ==
               ASC_ACCESS_READ;
    case ASC_NR_read:
    case ASC_NR_pread64:
    case ASC_NR_stat:
    case ASC_NR_fstat:
    case ASC_NR_newfstatat:
    case ASC_NR_access:
    case ASC_NR_readlink:
    case ASC_NR_readlinkat:
    case ASC_NR_getcwd:
    case ASC_NR_mmap:
    case ASC_NR_close:
        return true;
    }
    return false;
}

bool asks_for_memory(const struct task *task, const struct asc_call *call) {
    const struct view *view = view_of(task);
    return call->number == ASC_NR_mmap && !call->arguments[0] &&
           call->arguments[3] & MAP_ANONYMOUS &&
           !(call->arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)) &&
           view->has_started && !is_in(view->loader, call->site) &&
           !is_in(view->runtime, call->site);
}

uint32_t pages_of(const struct asc_call *call) {
    return (uint32_t)(call->arguments[1] / ASC_PAGE_SIZE);
}

bool view_reads_maps(const struct view *view, const struct asc_call *call) {
    return (call->number == ASC_NR_read || call->number == ASC_NR_lseek) && view->maps >= 0 &&
           (int)call->arguments[0] == view->maps;
}

/* The part of a shared file that the call syncs or unmaps. */
static struct range overlap(struct range shared, const struct asc_call *call) {
    struct range range = {call->arguments[0], call->arguments[0] + call->arguments[1]};
    if (call->number == ASC_NR_exit_group)
        return shared;
    if (call->number != ASC_NR_munmap && call->number != ASC_NR_msync)
        return (struct range){0};
    range.start = range.start > shared.start ? range.start : shared.start;
    range.end = range.end < shared.end ? range.end : shared.end;
    return range.start < range.end ? range : (struct range){0};
}

static bool unmaps_shared_file(const struct view *view, const struct asc_call *call) {
    for (size_t i = 0; i < view->shared_count; i++)
        if (overlap(view->shared[i], call).end)
            return true;
    return false;
}

enum role role_of(const struct task *task, const struct asc_call *call) {
    const struct view *view = view_of(task);
    if (call->architecture != ASC_NATIVE_ARCHITECTURE)
        return UNKNOWN;
    if (!view->has_started || is_in(view->runtime, call->site) ||
        (is_in(view->loader, call->site) && only_loads(call)) || view_reads_maps(view, call) ||
        (call->number == ASC_NR_mmap && call->arguments[3] & MAP_ANONYMOUS) ||
        (call->number == ASC_NR_munmap && !unmaps_shared_file(view, call)))
        return PRIVATE;
    return signature_of(call->number)->role;
}

void view_transcribe(struct transcript *transcript, const struct task *task, uint32_t thread,
                     const struct asc_call *call) {
    const struct view *view = view_of(task);
    transcribe(transcript, task->tid, thread, call);
    for (size_t i = 0; i < view->shared_count; i++) {
        struct range range = overlap(view->shared[i], call);
        if (range.end)
            add_memory(&transcript->inputs, task->tid, range.start, range.end - range.start);
    }
}

static void add_shared(struct view *view, struct range range) {
    view->shared = resize(view->shared, view->shared_count + 1, sizeof range);
    view->shared[view->shared_count++] = range;
}

static void forget_shared(struct view *view, const struct asc_call *call) {
    size_t count = view->shared_count;
    SCOPED_MEMORY struct range *all = view->shared;
    view->shared = NULL;
    view->shared_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct range gone = overlap(all[i], call);
        if (!gone.end || all[i].start < gone.start)
            add_shared(view, (struct range){all[i].start, gone.end ? gone.start : all[i].end});
        if (gone.end && gone.end < all[i].end)
            add_shared(view, (struct range){gone.end, all[i].end});
    }
}

static bool opens_own_maps(const struct transcript *transcript) {
    static const char path[] = "/proc/self/maps";
    const struct asc_operation *operation = asc_operation_of(transcript->call.number);
    const struct field *field =
        operation->family == ASC_FAMILY_OPEN
            ? find_field(transcript->inputs.record, operation->operands[0].position)
            : NULL;
    return field && field->size == strlen(path) && memcmp(field->bytes, path, field->size) == 0;
}

void view_note_result(struct view *view, const struct transcript *transcript, int64_t result) {
    const struct asc_call *call = &transcript->call;
    if (result < 0)
        return;
    if (call->number == ASC_NR_mmap && call->arguments[3] & MAP_SHARED &&
        call->arguments[2] & PROT_WRITE)
        add_shared(view, (struct range){(uint64_t)result, (uint64_t)result + call->arguments[1]});
    else if (call->number == ASC_NR_munmap)
        forget_shared(view, call);
    else if (call->number == ASC_NR_close && (int)call->arguments[0] == view->maps)
        view->maps = -1;
    else if (opens_own_maps(transcript))
        view->maps = (int)result;
}
