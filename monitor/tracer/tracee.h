/* Reads and changes a stopped thread. A thread that has just been killed is left as it is. */
#pragma once

#include "core/check.h"
#include "core/unwind.h"

#define CALL_STOP (SIGTRAP | 0x80) /* A stop at a call's entry or exit shows this signal. */

struct call_state {
    struct asc_call call; /* Its `number` is UINT32_MAX outside a call. */
    int64_t result;
};

/* Reads the call at a seccomp stop. `filter_data` is the low half of the filter's return value. */
bool tracee_read_request(int tid, struct asc_call *call, uint32_t *filter_data);
/* At a seccomp stop, makes the call return `result` without running. */
void tracee_answer(int tid, int64_t result);
/* At a seccomp stop, this call runs instead. At a call's return, it seems to have been this one. */
void tracee_replace_call(int tid, const struct asc_call *call);

/* Reads the current or last call, and its result, at any kind of stop. */
bool tracee_read_state(int tid, struct call_state *state);
/* Once resumed, the thread makes this call from its site. */
void tracee_make_call(int tid, const struct asc_call *call);
/* Once resumed, the thread runs the recorder's `hook`, which then repeats this call at its site. */
void tracee_send_to_hook(int tid, const struct asc_call *call, uint64_t hook);
/* Once resumed, the thread finds that this call has returned `result`. */
void tracee_finish_call(int tid, const struct asc_call *call, int64_t result);
bool tracee_read_cursor(int tid, struct asc_cursor *cursor);
/* Returns zero, or an errno value: EPERM if the process is closed to us. */
int tracee_read_string(int tid, uint64_t address, char *buffer, size_t size);
bool tracee_read_memory(int tid, uint64_t address, void *buffer, size_t size);
bool tracee_write_memory(int tid, uint64_t address, const void *buffer, size_t size);
