/* A signal for a loop that makes no call. */
#include "shifted.h"

int main() {
    ON(SIGALRM, 0), ualarm(5000, 0);
    while (!seen) {
    }
    SAY("done");
}
