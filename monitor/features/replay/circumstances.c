#include "circumstances.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/descriptors.h"
#include "channel.h"
#include "core/abi_x86_64.h"
#include "core/event.h"
#include "shared/capture/machine.h"

#define PIECE (1 << 20)

_Noreturn void refuse_unknown(const struct transcript *transcript) {
    char name[64] = "", request[48] = "";
    asc_put_call_name(&(struct asc_text){name, sizeof name - 1, 0}, &transcript->call);
    if (transcript->is_hidden)
        abandon_run("the program has closed itself to its tracer; run asc with CAP_SYS_PTRACE");
    if (transcript->unknown_request >= 0)
        snprintf(request, sizeof request, " with the request %#x",
                 (uint32_t)transcript->call.arguments[transcript->unknown_request]);
    abandon_run("the program has called %s%s, whose types asc doesn't know, and was stopped before "
                "it; run it without that call, or add them to syscalls.txt",
                name, request);
}

static struct sighting streams[STDERR_FILENO + 1];

void leave_streams_to_program(void) {
    SCOPED_FD nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--)
        if (sight(fd, "", &streams[fd]) && fd != STDERR_FILENO &&
            !(fcntl(fd, F_GETFD) & FD_CLOEXEC))
            dup2(nothing, fd);
}

static bool is_our(int fd, const struct sighting *file) {
    return is_same_file(file->identity, streams[fd].identity);
}

uint16_t stream_flags(const struct task *task, const struct transcript *transcript) {
    int fd = (int)transcript->call.arguments[0];
    struct sighting file;
    if ((fd != STDOUT_FILENO && fd != STDERR_FILENO) || !stream_field(transcript->inputs.record) ||
        !descriptor_sight(task->tid, fd, &file))
        return 0;
    bool is_output = is_our(STDOUT_FILENO, &file), is_error = is_our(STDERR_FILENO, &file);
    return is_error && (fd == STDERR_FILENO || !is_output) ? IS_ERROR_OUTPUT
           : is_output                                     ? IS_OUTPUT
                                                           : 0;
}

void add_memory(struct draft *draft, int tid, uint64_t address, uint64_t size) {
    draft_add(draft, 0, FIELD_BYTES, NULL, 0);
    for (size_t got = PIECE; size && got == PIECE; address += got, size -= got) {
        size_t piece = size < PIECE ? size : PIECE;
        if (draft->record->size + piece > LARGEST_RECORD)
            abandon_run("a mapped file exceeds 2 GiB, which no record holds; use a smaller one");
        got = machine_read_up_to(tid, address, draft_extend(draft, piece), piece);
        draft_retract(draft, piece - got);
    }
}

void add_mapping_or_folder(struct draft *draft, const struct task *task,
                           const struct asc_call *call, int64_t result) {
    char folder[PATH_MAX] = "";
    if (call->number == ASC_NR_mmap && result >= 0) {
        add_memory(draft, task->tid, (uint64_t)result, call->arguments[1]);
    } else if ((call->number == ASC_NR_chdir || call->number == ASC_NR_fchdir) && result >= 0) {
        SCOPED_FD process = process_open(task->tid);
        read_link(process, "cwd", folder);
        draft_add(draft, 0, FIELD_STRING, folder, strlen(folder));
    }
}

static void add_strings(struct draft *draft, unsigned argument, char *const *strings) {
    for (; *strings; strings++)
        draft_add(draft, argument, FIELD_STRING, *strings, strlen(*strings));
}

void describe_start(struct draft *draft, const struct launch *program, uint32_t thread) {
    SCOPED_MEMORY char *folder = getcwd(NULL, 0);
    draft_begin(draft, START, thread);
    add_strings(draft, START_WORDS, program->words);
    add_strings(draft, START_ENVIRONMENT, program->environment);
    add_strings(draft, START_FOLDER, (char *[]){folder ? folder : "/", NULL});
    draft_add(draft, START_SIGNALS, FIELD_BYTES, &program->signals, sizeof program->signals);
}

static bool is_at(const struct sighting *file, int folder, const char *path) {
    struct stat status;
    return fstatat(folder, path, &status, 0) == 0 &&
           is_same_file(sighting_of(&status).identity, file->identity);
}

void describe_exec(struct draft *draft, const struct launch *program, const struct task *task,
                   const struct transcript *transcript) {
    char path[PATH_MAX] = "";
    struct stat status = {0};
    SCOPED_FD process = process_open(task->tid);
    SCOPED_FD folder = openat(process, "cwd", O_PATH | O_CLOEXEC);
    read_link(process, "exe", path);
    fstatat(process, "exe", &status, 0);
    const struct sighting now = sighting_of(&status);
    /* For a script, the file that runs is not the one that was asked for. */
    const struct field *asked = find_field(transcript->inputs.record, 0);
    SCOPED_MEMORY char *name = asked && asked->kind == FIELD_STRING ? text_in(asked) : NULL;
    draft_begin(draft, EXEC, transcript->inputs.record->thread)->value = task->tid;
    if (is_at(&now, AT_FDCWD, program->program) && (!name || is_at(&now, folder, name)))
        draft->record->flags = IS_SAME_PROGRAM;
    add_strings(draft, EXEC_PATH, (char *[]){path, NULL});
}
