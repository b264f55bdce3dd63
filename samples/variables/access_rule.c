/*
 * A server with a deliberate fault: a long request overflows into the rule that denies its client.
 *
 *     access_rule CLIENT REQUEST      serves the report, unless CLIENT is in 10.0.0.0/8
 *     access_rule CLIENT --exploit    plays the attacker, and clears the rule
 *
 * See access_rule.yaml, which needs the debug information of `cc -g` to find the field.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

struct server {
    char request[32];
    struct rule {
        unsigned long deny;
        in_addr_t network, mask;
    } rule;
} server;

__attribute__((noinline)) static void configure(void) {
    server.rule = (struct rule){1, inet_addr("10.0.0.0"), inet_addr("255.0.0.0")};
}

__attribute__((noinline)) static int is_denied(in_addr_t client) {
    return (client & server.rule.mask) == server.rule.network && server.rule.deny;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: access_rule CLIENT REQUEST | CLIENT --exploit\n", stderr);
        return 2;
    }
    const char *request = arguments[2];
    /* This request just fills the buffer, so only its NUL overwrites `deny`. */
    if (strcmp(request, "--exploit") == 0)
        request = "GET /report?padding=xxxxxxxxxxxx";

    configure();
    memcpy(&server, request, strnlen(request, sizeof server - 1) + 1); /* the fault */
    printf(is_denied(inet_addr(arguments[1])) ? "403 Forbidden\n" : "200 OK: the secret report\n");
    return 0;
}
