/* Files, threads, signals, timers and a child, for each way to build C. */
static void *work(void *name) {
    FILE *file = fopen(name, "w+");
    char line[32];
    CHECK(fputs("written\n", file) >= 0 && fseek(file, 0, SEEK_SET) == 0);
    CHECK(fgets(line, sizeof line, file) && fclose(file) == 0 && unlink(name) == 0);
    return strdup(line);
}

static void handle(int number) {
    SAY("signalled");
}

int main(void) {
    pthread_t thread;
    void *line;
    int status;
    signal(SIGUSR1, handle);
    CHECK(raise(SIGUSR1) == 0 && usleep(1000) == 0);
    CHECK(pthread_create(&thread, NULL, work, "file") == 0 && pthread_join(thread, &line) == 0);
    if (!fork())
        _exit(7);
    CHECK(wait(&status) > 0 && closedir(opendir(".")) == 0);
    printf("%s%d\n", (char *)line, WEXITSTATUS(status));
}
