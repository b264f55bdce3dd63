/*
 * A privileged helper with a deliberate fault: a long prompt overflows into the saved user id.
 *
 *     saved_uid UID PROMPT      shows the prompt, becomes UID, and says who it is
 *     saved_uid UID --exploit   plays the attacker, and keeps the id that the helper started with
 *
 * Only root can really become another user. See saved_uid.yaml.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The two variables are defined in assembly, so that they are sure to be adjacent. */
__asm__(".bss\n.balign 16\n"
        ".type prompt, @object\n.size prompt, 16\nprompt: .zero 16\n"
        ".type saved_uid, @object\n.size saved_uid, 4\nsaved_uid: .zero 4\n"
        ".text");
extern __attribute__((visibility("hidden"))) char prompt[];
extern __attribute__((visibility("hidden"))) uid_t saved_uid;

__attribute__((noinline)) static void set_prompt(const void *text, size_t size) {
    memcpy(prompt, text, size < 20 ? size : 20); /* the fault */
}

__attribute__((noinline)) static int drop_privileges(void) {
    return setuid(saved_uid);
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: saved_uid UID PROMPT | UID --exploit\n", stderr);
        return 2;
    }
    saved_uid = (uid_t)atol(arguments[1]);

    struct {
        char text[16];
        uid_t uid;
    } payload = {"password:", getuid()};
    if (strcmp(arguments[2], "--exploit") == 0)
        set_prompt(&payload, sizeof payload);
    else
        set_prompt(arguments[2], strlen(arguments[2]) + 1);

    if (drop_privileges() < 0) {
        perror("setuid");
        return 1;
    }
    printf("%.16s running as %u\n", prompt, getuid());
    return 0;
}
