/* Sets no_new_privs, which seccomp and Landlock require of an unprivileged process. */
#include "runtime.h"

#include <linux/prctl.h>

bool give_up_new_privileges(void) {
    return SYSCALL(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0;
}
