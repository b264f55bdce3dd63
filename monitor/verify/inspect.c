/* Acts as the admission library's host, and turns that library's outcome into a message. */
#include "inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>

#include "admission/admit.h"
#include "admission/landlock.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "log.h"
#include "upgrade.h"

/* The context of the host's functions, which read files for the admission library. */
struct inspection {
    struct image *image;
    int process;
    struct seal_source source;
    struct elf_file program;
    struct failure *failure;
};

/* Only ascd insists on its own store. It opens nothing by a name that the process has a say in. */
static bool is_for_daemon(const struct inspection *inspection) {
    return inspection->source.store;
}

static bool open_mapped(const struct inspection *inspection, const struct asc_mapping *mapping,
                        struct elf_file *elf) {
    return is_for_daemon(inspection) ? mapping_open_linked(mapping, inspection->process, elf)
                                     : mapping_open(mapping, inspection->source.root, elf);
}

static bool locate_program(void *context, const struct asc_mapping *mapping, uint64_t *bias) {
    const struct inspection *inspection = context;
    return asc_find_bias(elf_headers(&inspection->program), mapping->offset, mapping->start, bias);
}

static enum asc_library_file identify_library(void *context, const struct asc_mapping *mapping,
                                              uint32_t *object, uint64_t *bias) {
    const struct inspection *inspection = context;
    SCOPED(elf_close) struct elf_file library;
    if (open_mapped(inspection, mapping, &library)) {
        *object = sealed_identify(&inspection->image->sealed, &library, mapping->path);
        bool is_code = asc_find_bias(elf_headers(&library), mapping->offset, mapping->start, bias);
        return is_code || *object == ASC_NO_OBJECT ? ASC_FILE_READ : ASC_FILE_NOT_CODE;
    }
    if (mapping->deleted || (errno == ENOENT && !is_for_daemon(inspection)))
        return ASC_FILE_GONE;
    inspection->image->is_unreadable = true;
    fail(inspection->failure, "can't read %s to check it: %m; make it readable", mapping->path);
    return ASC_FILE_UNREADABLE;
}

static bool has_changed(void *context, uint32_t object) {
    const struct inspection *inspection = context;
    return !sealed_check_library(&inspection->image->sealed, object, inspection->source.root,
                                 inspection->failure);
}

static struct upgrade_scope scope_of(const struct inspection *inspection) {
    return (struct upgrade_scope){
        .sealed = &inspection->image->sealed,
        .process = inspection->process,
        .root = inspection->source.root,
        .program = inspection->image->program,
    };
}

static bool trusts_change(void *context, uint32_t object) {
    const struct inspection *inspection = context;
    const struct upgrade_scope scope = scope_of(inspection);
    return upgrade_check_unloaded(&scope, object, inspection->failure);
}

static const char *explain_upgrade(void *context, struct asc_mapping *unknown, size_t count) {
    const struct inspection *inspection = context;
    const struct upgrade_scope scope = scope_of(inspection);
    return upgrade_explain(&scope, &(struct mappings){.items = unknown, .count = count},
                           inspection->failure);
}

static bool judge_outcome(struct asc_admission admission, struct failure *failure) {
    switch (admission.outcome) {
    case ASC_NOT_SEALED:
        return fail_as_pending(failure);
    case ASC_LIBRARY_HAS_CHANGED:
        return fail_as_stale(failure, admission.library);
    case ASC_LIBRARY_IS_UNKNOWN:
        return fail(failure, "%s" ASC_NOT_PART_OF_POLICY, admission.library);
    default:
        return admission.outcome == ASC_PLACED;
    }
}

static bool lay_out(struct inspection *inspection, const struct mappings *mappings,
                    const struct asc_mapping *runtime) {
    const Elf64_Phdr *last = elf_last_load(&inspection->program);
    struct asc_segment code[ASC_MAX_SEGMENTS];
    struct asc_process process = {
        .mappings = mappings->items,
        .mapping_count = mappings->count,
        .runtime = runtime,
        .runtime_address = last->p_vaddr,
        .code = code,
        .vdso = (const char *)getauxval(AT_SYSINFO_EHDR),
    };
    for (const Elf64_Phdr *load = inspection->program.segments; load < last; load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_X)
            code[process.code_count++] =
                (struct asc_segment){.address = load->p_vaddr, .size = load->p_memsz};

    /* ascd admits no stale program, and leaves the question of trust to the verifier that does. */
    bool checks_trust = !is_for_daemon(inspection);
    const struct asc_host host = {
        .context = inspection,
        .locate_program = locate_program,
        .identify_library = identify_library,
        .has_changed = has_changed,
        .trusts_change = checks_trust ? trusts_change : NULL,
        .explain_upgrade = checks_trust ? explain_upgrade : NULL,
    };
    struct image *image = inspection->image;
    return judge_outcome(asc_admit(&image->layout, &image->sealed.table, &process, &host),
                         inspection->failure);
}

static void close_program(struct inspection *inspection) {
    elf_close(&inspection->program);
}

static bool inspect(struct image *image, int process, uint64_t preamble, struct seal_source source,
                    struct failure *failure) {
    SCOPED(close_program)
    struct inspection inspection = {
        .image = image, .process = process, .source = source, .program.fd = -1, .failure = failure};
    SCOPED_FD maps = mappings_open(process);
    SCOPED(mappings_free) struct mappings mappings;
    bool is_readable = mappings_read(&mappings, maps);
    const struct asc_mapping *runtime = mapping_at(&mappings, preamble);
    bool is_found = is_readable && source.root >= 0 && runtime;
    /* "exe" is only the second choice, since it is the loader after `ld.so program`. */
    image->is_unreadable = is_found && !open_mapped(&inspection, runtime, &inspection.program) &&
                           !elf_open(&inspection.program, process, "exe");
    if (!is_found || image->is_unreadable)
        return fail(failure,
                    "can't inspect the program through /proc: %m; it must be readable, and "
                    "neither setuid nor started with differing real and effective ids");
    if (!sealed_load(&image->sealed, &inspection.program, &source, failure))
        return false;

    image->program = copy_string(runtime->path);
    image->standard_error = process_standard_error(process);
    if (!lay_out(&inspection, &mappings, runtime))
        return false;
    if (image->layout.expects_libraries)
        image->maps = mappings_open(process);
    /* One tracer may hold thousands of images. */
    store_close(&image->sealed.store);
    image->admitted = true;
    return true;
}

void image_leave_to_landlock(struct image *image) {
    /* A unit's filter may kill for this call, but then it would kill the program too. */
    if (image_header(image)->landlocked)
        asc_leave_to_landlock((struct asc_header *)image->sealed.table.header,
                              syscall(SYS_landlock_create_ruleset, NULL, 0, ASC_LANDLOCK_VERSION));
}

bool inspect_at_start(struct image *image, int process, uint64_t preamble, uint32_t user,
                      seal_check *check, struct failure *failure) {
    SCOPED_FD root = openat(process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct seal_source source = {.root = root, .user = user, .check = check};
    if (inspect(image, process, preamble, source, failure))
        image_leave_to_landlock(image);
    return image->admitted;
}

bool inspect_for_daemon(struct image *image, int process, uint64_t preamble, const char *store,
                        seal_check *check, struct failure *failure) {
    SCOPED_FD root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct seal_source source = {
        .root = root, .store = store, .user = geteuid(), .check = check};
    return inspect(image, process, preamble, source, failure);
}

void fallback_log(const struct image *image, int pid) {
    if (!image->layout.fallback_cause)
        return;
    const struct asc_event event = {
        .call = {.site = ASC_SYSCALL_INSTRUCTION_SIZE,
                 .number = ASC_NR_execve,
                 .architecture = ASC_NATIVE_ARCHITECTURE},
        .violation = sealed_is_pending(&image->sealed) ? ASC_VIOLATES_UNSEALED : ASC_VIOLATES_STALE,
        .action = ASC_FELL_BACK,
        .program = image->program,
        .object = image->layout.fallback_cause,
        .time = (uint64_t)time(NULL),
        .pid = (uint32_t)pid,
    };
    char buffer[ASC_EVENT_SIZE];
    struct asc_text json = ASC_TEXT(buffer);
    asc_put_event_json(&json, &event);
    log_append(&image->sealed.store, &json, true);
}

bool can_serve(uint32_t version, struct failure *failure) {
    if (version != ASC_FORMAT_VERSION)
        return fail(failure, "the store's verifier doesn't know this program's format; upgrade "
                             "asc, or " REINSTALL);
    if (getppid() == 1)
        return fail(failure, "the program's first child becomes PID 1 of a new namespace, and that "
                             "would be the verifier; start the program inside it (unshare --fork)");
    return true;
}

bool has_own_proc(const struct asc_request *request) {
    return process_status_field(ASC_PROCESS_FD, "Tgid") == request->pid;
}
