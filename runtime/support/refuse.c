/* Prints the runtime's warnings, and its reasons for refusing to start a program. */
#include "core/text.h"
#include "runtime.h"

void warn(const char *subject, const char *cause, long result, const char *remedy) {
    char buffer[2 * ASC_MESSAGE_SIZE];
    struct asc_text line = ASC_TEXT(buffer);
    asc_put(&line, "asc: ");
    asc_put_escaped(&line, subject, ASC_MESSAGE_SIZE);
    asc_put(&line, cause);
    if (result < 0) {
        asc_put(&line, " (errno ");
        asc_put_decimal(&line, (uint64_t)-result);
        asc_put(&line, ")");
    }
    asc_put(&line, *remedy ? "; " : "");
    asc_put(&line, remedy);
    asc_end_line(&line);
    SYSCALL(write, 2, line.bytes, line.length);
}

void refuse(const char *subject, const char *cause, long result, const char *remedy) {
    warn(subject, cause, result, remedy);
    SYSCALL(exit_group, ASC_NOT_ADMITTED);
    __builtin_trap();
}

void pass_on_refusal(char message[ASC_MESSAGE_SIZE]) {
    if (!message[0])
        refuse("", "the tracer of an ancestor can't read this process", 0,
               "make the program's file readable, or give that ancestor CAP_SYS_PTRACE");
    message[ASC_MESSAGE_SIZE - 1] = '\0';
    refuse("", message, 0, "");
}
