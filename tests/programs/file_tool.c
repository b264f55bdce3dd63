/* Each argument is a step, such as `put|PATH|TEXT`. A step that fails doesn't stop the rest. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (strcmp(verb, name) == 0)

static int slots[8] = {-1, -1, -1, -1, -1, -1, -1, -1};
static char *shared, text[4096];

static int flags_for(const char *how) {
    int access = !strchr(how, 'w') ? O_RDONLY : strchr(how, 'r') ? O_RDWR : O_WRONLY;
    return access | (strchr(how, 'c') ? O_CREAT : 0) | (strchr(how, 't') ? O_TRUNC : 0) |
           (strchr(how, 'a') ? O_APPEND : 0) | (strchr(how, 'x') ? O_EXCL : 0) |
           (strchr(how, 'e') ? O_CLOEXEC : 0);
}

static void put(const char *path, const char *how, const char *content) {
    int file = open(path, flags_for(how), 0644);
    if (file >= 0)
        write(file, content, strlen(content)), close(file);
}

static void *keep_writing(void *name) {
    for (int i = 0; i < 200; i++)
        put(name, "wca", "line\n");
    return NULL;
}

static void *write_late(void *content) {
    read(STDIN_FILENO, text, 1);
    write(slots[0], content, strlen(content));
    return NULL;
}

static pthread_barrier_t barrier;

static void *deliver(void *number) {
    char name[32];
    snprintf(name, sizeof name, "spool/%ld", (long)number);
    pthread_barrier_wait(&barrier);
    put(name, "wct", "mail");
    pthread_barrier_wait(&barrier);
    return NULL;
}

/* All threads are alive while any of them writes its file. */
static void crowd(long count) {
    pthread_t threads[count];
    pthread_barrier_init(&barrier, NULL, count);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, deliver, (void *)i);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void on_descriptor(const char *verb, int *slot, char *second, char *third) {
    if (IS("open"))
        close(*slot), *slot = open(second, flags_for(third), 0644);
    else if (IS("inherit"))
        *slot = atoi(second);
    else if (*slot < 0)
        return;
    else if (IS("close"))
        close(*slot), *slot = -1;
    else if (IS("write"))
        write(*slot, second, strlen(second));
    else if (IS("writev"))
        writev(*slot, (struct iovec[]){{second, strlen(second)}, {third, strlen(third)}}, 2);
    else if (IS("pwrite"))
        pwrite(*slot, third, strlen(third), atoll(second));
    else if (IS("send"))
        send(*slot, second, strlen(second), 0);
    else if (IS("read"))
        memset(text, 0, sizeof text), read(*slot, text, sizeof text - 1);
    else if (IS("sendfile"))
        sendfile(STDOUT_FILENO, *slot, NULL, sizeof text);
    else if (IS("copy"))
        copy_file_range(slots[atoi(second)], NULL, *slot, NULL, sizeof text, 0);
    else if (IS("seek"))
        lseek(*slot, atoll(second), SEEK_SET);
    else if (IS("ftruncate"))
        ftruncate(*slot, atoll(second));
    else if (IS("fchmod"))
        fchmod(*slot, strtol(second, NULL, 8));
    else if (IS("dup2"))
        dup2(STDIN_FILENO, *slot);
    else if (IS("lease"))
        fcntl(*slot, F_SETLEASE, F_WRLCK);
    else if (IS("view"))
        shared = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, *slot, 0), strcpy(text, shared);
    else if (IS("map"))
        shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, *slot, 0);
    else
        abort();
}

/* Returns true in the child. The parent returns false once the child has ended. */
static int fork_and_wait(void) {
    if (fork() == 0)
        return 1;
    wait(NULL);
    return 0;
}

/* Returns false if the rest of the steps, up to `exit`, are a child's. */
static int step(char *verb, char *first, char *second, char *third) {
    static pthread_t threads[8];
    static int thread_count;
    if (IS("put"))
        put(first, "wct", second);
    else if (IS("append"))
        put(first, "wca", second);
    else if (IS("truncate"))
        truncate(first, atoll(second));
    else if (IS("rename"))
        rename(first, second);
    else if (IS("move"))
        renameat2(AT_FDCWD, first, AT_FDCWD, second, RENAME_NOREPLACE);
    else if (IS("link"))
        link(first, second);
    else if (IS("symlink"))
        symlink(first, second);
    else if (IS("unlink"))
        unlink(first);
    else if (IS("mkdir"))
        mkdir(first, 0755);
    else if (IS("rmdir"))
        rmdir(first);
    else if (IS("chmod"))
        chmod(first, strtol(second, NULL, 8));
    else if (IS("say"))
        dprintf(STDOUT_FILENO, "%s\n", *first ? first : text);
    else if (IS("await"))
        read(STDIN_FILENO, text, 1);
    else if (IS("store"))
        strcpy(shared, first);
    else if (IS("unmap"))
        munmap(shared, 4096);
    else if (IS("signal"))
        kill(atoi(first), SIGUSR1);
    else if (IS("become"))
        setgid(atoi(first)), setuid(atoi(first));
    else if (IS("shell"))
        execl("/bin/sh", "sh", "-c", first, NULL);
    else if (IS("close-all"))
        close_range(3, ~0u, 0);
    else if (IS("crash"))
        *(volatile char *)NULL = 0;
    else if (IS("exit"))
        _exit(0);
    else if (IS("thread"))
        pthread_create(&threads[thread_count++], NULL, keep_writing, first);
    else if (IS("latecomer"))
        pthread_create(&threads[thread_count++], NULL, write_late, first);
    else if (IS("crowd"))
        crowd(atol(first));
    else if (IS("chdir"))
        chdir(first);
    else if (IS("hide"))
        prctl(PR_SET_DUMPABLE, 0);
    else if (IS("join"))
        while (thread_count)
            pthread_join(threads[--thread_count], NULL);
    else if (IS("fork"))
        return fork_and_wait();
    else
        on_descriptor(verb, &slots[atoi(first)], second, third);
    return 1;
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        char *words[4], *rest = arguments[i];
        for (int j = 0; j < 4; j++)
            words[j] = rest ? strsep(&rest, j && !strcmp(words[0], "shell") ? "" : "|") : "";
        if (!step(words[0], words[1], words[2], words[3]))
            while (strcmp(arguments[++i], "exit") != 0) {
            }
    }
}
