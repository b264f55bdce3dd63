/* Stands for an attacker's program. It opens a socket, but connects to nothing. */
#include <stdio.h>
#include <sys/socket.h>

int main(void) {
    if (socket(AF_INET, SOCK_STREAM, 0) < 0) {
        perror("socket");
        return 1;
    }
    puts("the attacker has a socket");
}
