/*
 * racer RACE USE TRIES in/dir/file in/dir: one thread uses a path in the allowed folder `in`, while
 * another keeps making it lead into `out`. Stops at the first win, and prints the wins and the
 * successes.
 */

static volatile char path[32] = "in/dir/file";
static int folder = AT_FDCWD, inside, outside;
static const char *race;

static void *change_the_way(void *unused) {
    for (int turn = 0;; turn ^= 1) {
        if (strcmp(race, "string") == 0)
            memcpy((char *)path, turn ? "out///" : "in/dir", 6);
        else if (strcmp(race, "symlink") == 0)
            syscall(SYS_renameat2, AT_FDCWD, "in/dir", AT_FDCWD, "in/link", RENAME_EXCHANGE);
        else if (strcmp(race, "descriptor") == 0)
            dup2(turn ? outside : inside, folder);
        else if (strcmp(race, "folder") == 0)
            fchdir(turn ? outside : inside);
        else
            return NULL;
        sched_yield();
    }
}

int main(int count, char **arguments) {
    race = arguments[1];
    const char *use = arguments[2];
    int top = open(".", O_PATH), wins = 0, hits = 0;
    int by_descriptor = strcmp(use, "fchmod") == 0;
    inside = by_descriptor ? open(arguments[4], O_RDONLY) : open(arguments[5], O_PATH);
    outside = by_descriptor ? 0 : open("out", O_PATH);
    struct stat secret, status;
    CHECK(stat("out/file", &secret) == 0);
    if (strcmp(race, "descriptor") == 0)
        folder = dup(inside);
    if (folder != AT_FDCWD || strcmp(race, "folder") == 0)
        strcpy((char *)path, "file");
    pthread_create(&(pthread_t){0}, NULL, change_the_way, NULL);

    for (int tries = atoi(arguments[3]); tries-- && !wins;) {
        if (strcmp(use, "open") == 0) {
            int fd = openat(folder, (char *)path, O_RDONLY);
            hits += fd >= 0;
            wins += fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == secret.st_ino;
            close(fd);
        } else {
            hits += (by_descriptor ? fchmod(folder, 0600)
                                   : fchmodat(folder, (char *)path, 0600, 0)) == 0;
            wins += fstatat(top, "out/file", &status, 0) == 0 && status.st_mode != secret.st_mode;
        }
    }
    printf("%d %d\n", wins, hits);
}
