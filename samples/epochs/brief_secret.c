/*
 * A program that must never see the token in brief_secret.token, and covers its tracks if it does.
 *
 *     brief_secret [ROUNDS] < HEX    works for a while, decodes its input, and prints a checksum
 *
 * The plain text is in its memory for a few instructions only. See brief_secret.yaml.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "busy.h"

static int digit(char hex) {
    return hex <= '9' ? hex - '0' : hex - 'a' + 10;
}

int main(int count, char **arguments) {
    char hex[129] = "";
    volatile unsigned char plain[sizeof hex / 2];
    if (scanf("%128[0-9a-f]", hex) != 1) {
        fputs("usage: brief_secret [ROUNDS] < HEX\n", stderr);
        return 2;
    }
    keep_busy(count > 1 ? atoi(arguments[1]) : 0);

    unsigned checksum = 0;
    size_t size = strlen(hex) / 2;
    for (size_t i = 0; i < size; i++)
        plain[i] = (unsigned char)(digit(hex[2 * i]) << 4 | digit(hex[2 * i + 1]));
    for (size_t i = 0; i < size; i++) {
        checksum = 31 * checksum + plain[i];
        plain[i] = 0;
    }
    return printf("checksum %08x\n", checksum) < 0;
}
