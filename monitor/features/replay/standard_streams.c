/* Hands the standard streams over to the program, and recognises its calls on them. */
#include "standard_streams.h"

#include <fcntl.h>

#include "base/descriptors.h"

static struct file_status streams[STDERR_FILENO + 1];

void leave_streams_to_program(void) {
    SCOPED_FD null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDERR_FILENO; fd >= STDIN_FILENO; fd--)
        if (file_status_at(fd, "", &streams[fd]) && fd != STDERR_FILENO &&
            !(fcntl(fd, F_GETFD) & FD_CLOEXEC))
            dup2(null_device, fd);
}

static bool is_our(int fd, const struct file_status *file) {
    return is_same_file(file->identity, streams[fd].identity);
}

uint16_t stream_flags(const struct task *task, const struct captured_call *captured) {
    int fd = (int)captured->call.arguments[0];
    struct file_status file;
    if ((fd != STDOUT_FILENO && fd != STDERR_FILENO) || !stream_field(captured->inputs.record) ||
        !descriptor_file_status(task->tid, fd, &file))
        return 0;
    bool is_output = is_our(STDOUT_FILENO, &file), is_error = is_our(STDERR_FILENO, &file);
    return is_error && (fd == STDERR_FILENO || !is_output) ? IS_ERROR_OUTPUT
           : is_output                                     ? IS_OUTPUT
                                                           : 0;
}
