/*
 * A service with a deliberate fault: a long user name overflows into the name of its log.
 *
 *     corrupted_path DIR USER        saves DIR/config, and notes USER in DIR/log
 *     corrupted_path DIR --exploit   plays the attacker, and gets a line into DIR/config
 *
 * The service also saves its configuration, so a rule on paths alone would let this through. A
 * caller rule doesn't: see corrupted_path.yaml.
 */
#include <stdio.h>
#include <string.h>

struct session {
    char user[16];
    char log_name[256];
};

__attribute__((noinline)) static int save_config(const char *directory) {
    char name[256];
    snprintf(name, sizeof name, "%s/config", directory);
    FILE *config = fopen(name, "w");
    return config && fputs("admin=root\n", config) >= 0 && fclose(config) == 0;
}

__attribute__((noinline)) static int write_log(const struct session *session) {
    FILE *log = fopen(session->log_name, "a");
    if (!log) {
        perror(session->log_name);
        return 0;
    }
    fprintf(log, "%.16s\n", session->user);
    return fclose(log) == 0;
}

static int serve(const char *directory, const void *input, size_t size) {
    static struct session session;
    snprintf(session.log_name, sizeof session.log_name, "%s/log", directory);
    memcpy(&session, input, size < sizeof session ? size : sizeof session); /* the fault */
    return !(save_config(directory) && write_log(&session));
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: corrupted_path DIR USER | DIR --exploit\n", stderr);
        return 2;
    }
    if (strcmp(arguments[2], "--exploit") != 0)
        return serve(arguments[1], arguments[2], strlen(arguments[2]) + 1);

    struct session payload = {.user = "admin=mallory"};
    snprintf(payload.log_name, sizeof payload.log_name, "%s/config", arguments[1]);
    return serve(arguments[1], &payload, sizeof payload);
}
