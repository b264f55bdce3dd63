/*
 * A record viewer with a deliberate fault: an error path forgets to close a record that it has
 * refused, and a later request can still read through that descriptor.
 *
 *     second_open RECORD...    prints each record, unless it begins with "private"
 *
 * Given a private record and then a public one, it prints the private one. The paper's rule,
 * that each open is followed by a close, stops it at the second open: see second_open.yaml.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MARK "private"

static int current = -1;

static void show(const char *name) {
    char text[256] = "";
    int fd = open(name, O_RDONLY);
    if (fd < 0) {
        perror(name);
        return;
    }
    if (current < 0)
        current = fd;
    if (pread(fd, text, strlen(MARK), 0) > 0 && strcmp(text, MARK) == 0) {
        puts("refused");
        return; /* the fault */
    }

    ssize_t size = read(current, text, sizeof text);
    fwrite(text, 1, size > 0 ? (size_t)size : 0, stdout);
    close(fd);
    current = -1;
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < count; i++)
        show(arguments[i]);
}
