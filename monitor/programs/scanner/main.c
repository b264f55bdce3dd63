/*
 * asc-scanner runs the built-in checks. It speaks the same protocol as an administrator's command.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/message.h"
#include "scanner.h"

static char notes[512];

void note(const char *format, ...) {
    size_t length = strlen(notes);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notes + length, sizeof notes - length, format, arguments);
    va_end(arguments);
}

static void answer(const char *word) {
    char text[CHECK_ANSWER_SIZE];
    int length = snprintf(text, sizeof text, "%s%s%s", word, notes[0] ? " " : "", notes);
    message_send(CHECK_CHANNEL_FD, text, (size_t)length, -1, 0);
    notes[0] = '\0';
}

static int serve(const struct scanner *scanner, const char *path) {
    static const char *const words[] = {[PASS] = "pass", [FLAG] = "flag", [FAILURE] = "error"};
    /* The scanned program may run as the same user, and must not be able to trace this process. */
    prctl(PR_SET_DUMPABLE, 0);
    if (!scanner->start(path)) {
        answer("error");
        return EXIT_FAILURE;
    }
    answer(CHECK_GREETING);
    for (;;) {
        char request[CHECK_REQUEST_SIZE + 1] = "", start[64];
        int file;
        if (message_receive(CHECK_CHANNEL_FD, request, CHECK_REQUEST_SIZE, &file) <= 0)
            return EXIT_SUCCESS;
        unsigned long long number = strtoull(request, NULL, 10);
        snprintf(start, sizeof start, "%llu %s", number, words[scanner->scan(file)]);
        answer(start);
        close(file);
    }
}

int main(int count, char **arguments) {
    const struct scanner *scanners[] = {&yara_scanner, &clamd_scanner};
    for (size_t i = 0; count == 3 && i < sizeof scanners / sizeof *scanners; i++)
        if (strcmp(arguments[1], scanners[i]->name) == 0)
            return serve(scanners[i], arguments[2]);
    fputs("usage: asc-scanner yara RULES | clamd SOCKET\n"
          "The workers of a hardened program run this themselves.\n",
          stderr);
    return 2;
}
