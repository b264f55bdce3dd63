/* Waits for a signal in a loop that makes no system call. */
#include "shifted.h"

int main() {
    ON(SIGALRM, 0), ualarm(5000, 0);
    while (!seen) {
    }
    SAY("done");
}
