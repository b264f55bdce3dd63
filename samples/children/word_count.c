/*
 * A front end for wc with a deliberate fault: it pastes its argument into a command line, in which
 * a semicolon starts another command.
 *
 *     word_count FILE                  runs `wc -w FILE`
 *     word_count 'FILE; COMMAND'       runs the injected command too
 *     word_count 'FILE; @PROGRAM'      copies the program into a memfd, and runs it from there
 *     word_count --hijacked ARGUMENT   does the same, as an attacker who controls the program
 *
 * That attacker jumps straight to libc's own `syscall` instruction, and so past any check inside
 * the program. See word_count.yaml.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 16

static void jump_into_execve(const char *path, char **words) {
    const void *instruction = memmem((const void *)execve, 64, "\x0f\x05", 2);
    long number = SYS_execve;
    /* The call must not overwrite the red zone below the stack pointer. */
    __asm__ volatile("sub $128, %%rsp; call *%1; add $128, %%rsp"
                     : "+a"(number)
                     : "b"(instruction), "D"(path), "S"(words), "d"(environ)
                     : "rcx", "r11", "memory");
}

static const char *copy_into_memory(const char *path) {
    static char name[32];
    const int memory = memfd_create("program", 0), file = open(path, O_RDONLY);
    while (sendfile(memory, file, NULL, 1 << 20) > 0) {
    }
    snprintf(name, sizeof name, "/proc/self/fd/%d", memory);
    return name;
}

static _Noreturn void execute(char **words, bool is_hijacked) {
    const char *path = words[0][0] == '@' ? copy_into_memory(words[0] + 1) : words[0];
    if (is_hijacked)
        jump_into_execve(path, words);
    else
        execv(path, words);
    fprintf(stderr, "%s: %s\n", words[0], strerror(errno));
    _exit(126);
}

/* Returns the command's status, as a shell would. */
static int run(char *command, bool is_hijacked) {
    char *words[MAX_WORDS + 1] = {0}, *rest;
    size_t count = 0;
    for (char *word = strtok_r(command, " ", &rest); word && count < MAX_WORDS;
         word = strtok_r(NULL, " ", &rest))
        words[count++] = word;
    if (count == 0)
        return 0;
    const pid_t child = fork();
    if (child == 0)
        execute(words, is_hijacked);
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return 1;
    if (WIFSIGNALED(status))
        fprintf(stderr, "%s: killed by signal %d\n", words[0], WTERMSIG(status));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int main(int count, char **arguments) {
    const bool is_hijacked = count == 3 && strcmp(arguments[1], "--hijacked") == 0;
    if (count != 2 && !is_hijacked) {
        fputs("usage: word_count [--hijacked] FILE\n", stderr);
        return 2;
    }
    char line[4096], *rest;
    snprintf(line, sizeof line, "/usr/bin/wc -w %s", arguments[count - 1]); /* the fault */
    int status = 0;
    for (char *command = strtok_r(line, ";", &rest); command; command = strtok_r(NULL, ";", &rest))
        status = run(command, is_hijacked);
    return status;
}
