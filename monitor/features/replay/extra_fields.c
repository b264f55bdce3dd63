/* Reads mapped files, the working directory and the executed file of a recorded process. */
#include "extra_fields.h"

#include <fcntl.h>

#include "base/files.h"
#include "channel.h"
#include "core/abi_x86_64.h"
#include "shared/capture/machine.h"

#define CHUNK_SIZE (1 << 20)

void add_memory(struct draft *draft, int tid, uint64_t address, uint64_t size) {
    draft_add(draft, 0, FIELD_BYTES, NULL, 0);
    for (size_t got = CHUNK_SIZE; size && got == CHUNK_SIZE; address += got, size -= got) {
        size_t piece = size < CHUNK_SIZE ? size : CHUNK_SIZE;
        if (draft->record->size + piece > LARGEST_RECORD)
            abandon_run("a mapped file exceeds 2 GiB, which no record holds; use a smaller one");
        got = machine_read_up_to(tid, address, draft_extend(draft, piece), piece);
        draft_retract(draft, piece - got);
    }
}

void add_mapping_or_directory(struct draft *draft, const struct task *task,
                              const struct asc_call *call, int64_t result) {
    char directory[PATH_MAX] = "";
    if (call->number == ASC_NR_mmap && result >= 0) {
        add_memory(draft, task->tid, (uint64_t)result, call->arguments[1]);
    } else if ((call->number == ASC_NR_chdir || call->number == ASC_NR_fchdir) && result >= 0) {
        SCOPED_FD process = process_open(task->tid);
        read_link(process, "cwd", directory);
        draft_add(draft, 0, FIELD_STRING, directory, strlen(directory));
    }
}

static void add_strings(struct draft *draft, unsigned argument, char *const *strings) {
    for (; *strings; strings++)
        draft_add(draft, argument, FIELD_STRING, *strings, strlen(*strings));
}

void describe_start(struct draft *draft, const struct launch *program, uint32_t thread) {
    SCOPED_MEMORY char *directory = getcwd(NULL, 0);
    draft_begin(draft, START, thread);
    add_strings(draft, START_ARGV, program->argv);
    add_strings(draft, START_ENVIRONMENT, program->environment);
    add_strings(draft, START_DIRECTORY, (char *[]){directory ? directory : "/", NULL});
    draft_add(draft, START_SIGNALS, FIELD_BYTES, &program->signals, sizeof program->signals);
}

static bool is_at(const struct file_status *file, int directory, const char *path) {
    struct stat status;
    return fstatat(directory, path, &status, 0) == 0 &&
           is_same_file(file_status_of(&status).identity, file->identity);
}

void describe_exec(struct draft *draft, const struct launch *program, const struct task *task,
                   const struct captured_call *captured) {
    char path[PATH_MAX] = "";
    struct stat status = {0};
    SCOPED_FD process = process_open(task->tid);
    SCOPED_FD directory = openat(process, "cwd", O_PATH | O_CLOEXEC);
    read_link(process, "exe", path);
    fstatat(process, "exe", &status, 0);
    const struct file_status now = file_status_of(&status);
    /* For a script, the file that runs is not the one that was asked for. */
    const struct field *asked = find_field(captured->inputs.record, 0);
    SCOPED_MEMORY char *name = asked && asked->kind == FIELD_STRING ? text_in(asked) : NULL;
    draft_begin(draft, EXEC, captured->inputs.record->thread)->value = task->tid;
    if (is_at(&now, AT_FDCWD, program->program) && (!name || is_at(&now, directory, name)))
        draft->record->flags = IS_SAME_PROGRAM;
    add_strings(draft, EXEC_PATH, (char *[]){path, NULL});
}
