/* For programs with protected variables. */
#pragma once

#define APART __attribute__((noinline))

/* The attacker's write: its address has passed through memory, so no stub stands at the store. */
#define CORRUPT(variable, value)                                                                   \
    do {                                                                                           \
        __typeof__(variable) *volatile target_ = &(variable);                                      \
        *(volatile __typeof__(variable) *)target_ = (value);                                       \
    } while (0)

/* Any argument turns the attacker on. */
#define MAIN int main(int count, char **arguments)
#define IS_ATTACKED (count > 1)

#define START(thread, function, argument)                                                          \
    CHECK(pthread_create(&(thread), NULL, function, (void *)(long)(argument)) == 0)

static inline int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}
