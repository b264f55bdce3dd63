/* Faults, and jumps out of its handler. */
#include "shifted.h"

sigjmp_buf back;
void jump(int signal) {
    siglongjmp(back, 1);
}

int main() {
    signal(SIGSEGV, jump);
    if (!sigsetjmp(back, 1))
        *(volatile int *)8 = 0;
    SAY("back");
}
