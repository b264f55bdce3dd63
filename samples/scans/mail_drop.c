/*
 * Takes messages from standard input, each ended by a line with one dot, and delivers them to a
 * maildir. Its fault: it acknowledges whatever it is given.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void check(int result, const char *name) {
    if (result < 0) {
        perror(name);
        exit(EXIT_FAILURE);
    }
}

static void deliver(unsigned number, const char *text, size_t size) {
    char draft[32], final[32];
    snprintf(draft, sizeof draft, "tmp/%u", number);
    snprintf(final, sizeof final, "new/%u", number);
    int message = open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    check(message, draft);
    check((int)write(message, text, size), draft);
    check(close(message), draft);
    check(chmod(draft, 0640), draft);
    check(rename(draft, final), final);

    int index = open("index", O_WRONLY | O_CREAT | O_APPEND, 0644);
    check(dprintf(index, "%s %zu\n", final, size), "index");
    check(close(index), "index");
    dprintf(STDOUT_FILENO, "250 delivered as %s\n", final);
}

int main(int count, char **arguments) {
    if (count != 2) {
        fputs("usage: mail_drop MAILDIR < MESSAGES\n", stderr);
        return 2;
    }
    check(chdir(arguments[1]), arguments[1]);
    mkdir("tmp", 0755);
    mkdir("new", 0755);

    static char text[1 << 20];
    size_t size = 0;
    for (unsigned number = 1; fgets(text + size, (int)(sizeof text - size), stdin);) {
        if (strcmp(text + size, ".\n") == 0) {
            deliver(number++, text, size);
            size = 0;
        } else if ((size += strlen(text + size)) == sizeof text - 1) {
            fputs("552 too long\n", stdout);
            return EXIT_FAILURE;
        }
    }
    return EXIT_SUCCESS;
}
