/*
 * racer RACE USE TRIES FILE DIR: one thread uses the allowed FILE in DIR, while another keeps
 * making the way lead to out/file, which is also standard input. Stops at the first win, and prints
 * the wins and the successes. The names are arguments, since constants would be allowed.
 */
static volatile char path[4096];
static int descriptor = AT_FDCWD, inside, outside;
static const char *race, *use;

#define IS(word, text) (strcmp(word, text) == 0)

static void *change_the_way(void *unused) {
    for (int turn = 0; !IS(race, "none"); turn ^= 1) {
        if (IS(race, "string"))
            memcpy(strchr((char *)path, 0) - strlen("in/dir/file"), turn ? "out///" : "in/dir", 6);
        else if (IS(race, "symlink"))
            syscall(SYS_renameat2, AT_FDCWD, "in/dir", AT_FDCWD, "in/link", RENAME_EXCHANGE);
        else if (IS(race, "descriptor"))
            dup2(turn ? outside : inside, descriptor);
        else
            fchdir(turn ? outside : inside);
        sched_yield();
    }
    return NULL;
}

int main(int count, char **arguments) {
    race = arguments[1], use = arguments[2];
    int top = open(".", O_PATH), wins = 0, successes = 0;
    int by_file = IS(use, "fchmod") || IS(use, "reopen");
    inside = by_file ? open(arguments[4], O_RDWR) : open(arguments[5], O_PATH);
    outside = by_file ? 0 : open("out", O_PATH);
    struct stat secret, now;
    CHECK(fstat(0, &secret) == 0);
    if (IS(race, "descriptor"))
        descriptor = dup2(inside, 2);
    int is_relative = IS(race, "descriptor") || IS(race, "directory");
    strcpy((char *)path, IS(use, "reopen") ? "/dev/stderr" : is_relative ? "file" : arguments[4]);
    pthread_create(&(pthread_t){0}, NULL, change_the_way, NULL);

    for (int tries = atoi(arguments[3]); tries-- && !wins;) {
        if (IS(use, "open") || IS(use, "reopen")) {
            int fd = openat(descriptor, (char *)path, IS(use, "open") ? O_RDONLY : O_WRONLY);
            successes += fd >= 0;
            wins += fd >= 0 && fstat(fd, &now) == 0 && now.st_ino == secret.st_ino;
            close(fd);
        } else {
            successes += 0 == (by_file ? fchmod(descriptor, 0600)
                                       : fchmodat(descriptor, (char *)path, 0600, 0));
            wins += fstatat(top, "out/file", &now, 0) == 0 && now.st_mode != secret.st_mode;
        }
    }
    printf("%d %d\n", wins, successes);
}
