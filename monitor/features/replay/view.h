/* What a recorder and a follower both know about a process, by which they sort its calls alike. */
#pragma once

#include "shared/capture/loader.h"
#include "shared/capture/tokens.h"
#include "shared/capture/transcript.h"
#include "shared/capture/types.h"
#include "tracer/tasks.h"

struct view {
    uint64_t serial;  /* no two processes have the same */
    bool has_started; /* the launcher has executed the program */
    struct range loader, runtime;
    int maps; /* its descriptor of /proc/self/maps, which only it can make sense of; or -1 */
    struct range *shared; /* files that it has mapped for writing */
    size_t shared_count;
    struct tokens tokens;
};

struct view *view_of(const struct task *task);
void view_inherit(const struct task *parent, const struct task *child);
/* At an exec. Hides the vDSO, and returns where the kernel's random bytes are. */
uint64_t view_start_image(const struct task *task);
/* For a task that has gone. Returns whether it was the process's last. */
bool view_leave(const struct task *task);

enum role role_of(const struct task *task, const struct asc_call *call);
/* At an address of the kernel's choice. Programs order things by address, so a follower tries the
 * same. */
bool asks_for_memory(const struct task *task, const struct asc_call *call);
uint32_t pages_of(const struct asc_call *call);
bool view_reads_maps(const struct view *view, const struct asc_call *call);

/* Adds what it has stored in the shared files that the call lets go of. */
void view_transcribe(struct transcript *transcript, const struct task *task, uint32_t thread,
                     const struct asc_call *call);
void view_note_result(struct view *view, const struct transcript *transcript, int64_t result);
