/*
 * Declares the memory that the LSM shares with ascd. That memory and the maps outlive the daemon.
 * All tables and names lie in one block, and a pointer to them is an offset in it, as bpf.h
 * explains. A newer ascd reads all this too, so see monitor/programs/ascd/layouts.h before a
 * change.
 */
#pragma once

#include "core/event.h"
#include "core/operation.h"
#include "core/protocol.h"
#include "core/rules.h"

#define ASC_LSM_MEMORY_SIZE (16u << 20)
#define ASC_LSM_POLICIES 256
#define ASC_LSM_PLACEMENTS 48
#define ASC_LSM_BINDINGS 4
#define ASC_LSM_FILES 100
#define ASC_LSM_PROTECTED 64
#define ASC_LSM_REQUESTS 128

struct asc_lsm_policy {
    struct asc_table table;    /* Its `seal` is zero unless the kernel has found it authentic. */
    asc_move_set on_any_close; /* These are the moves on `close` that have no path. */
    int64_t users;             /* This counts processes. */
};

struct asc_lsm_memory {
    uint64_t zero, unnamed, next_process, lost_events;
    uint64_t key_device, key_inode, root_device, root_inode;
    uint64_t tallies[4]; /* Only ascd uses these. */
    char socket[ASC_STORE_PATH_SIZE];
    uint64_t protected_count;
    char protected[ASC_LSM_PROTECTED][2 * ASC_STORE_PATH_SIZE]; /* These are path patterns. */
    struct asc_lsm_policy policies[ASC_LSM_POLICIES];
    uint64_t requests[ASC_LSM_REQUESTS][3 * ASC_PAGE_SIZE / 4];
    uint64_t tables[];
};

/* Asks the kernel to check the table at `offset`, and to make it that policy's if it passes. */
struct asc_lsm_table {
    uint32_t policy, offset, size;
};

/*
 * Asks how the kernel knows one of ascd's files. On some file systems `stat` says otherwise. For a
 * directory /proc/PID, `task` is that process's key in the map of threads.
 */
struct asc_lsm_identity {
    uint64_t fd, device, inode, task;
};

/*
 * A library that is loaded later has no address yet, so it gets one that is made from its inode
 * number.
 */
#define ASC_LSM_LATE_START(inode) (1ull << 63 | (uint64_t)(inode) << 32)

/* An admitted program. ascd files it under a ticket, with which the process then binds itself. */
struct asc_lsm_image {
    uint32_t policy; /* This is an offset, or zero in an unhardened child. */
    uint32_t placement_count;
    struct asc_lsm_placement {
        uint64_t object : 12, page : 52;
        uint32_t size, address; /* The address is from before relocation. */
    } placements[ASC_LSM_PLACEMENTS];
    /* ASC_HAS_KERNEL_RULES in `standing` asks for a binding. `user` is for ascd's quota. */
    uint32_t standing, inspected, user;
    char unit[ASC_UNIT_NAME_SIZE]; /* Each event has this, since it may outlive the process. */
};

struct asc_lsm_process {
    int64_t threads;
    uint64_t lock;
    uint64_t spawner;   /* This caller made the process with vfork. An exec clears it. */
    uint32_t inspected; /* Some binding inspects each of these families. */
    uint32_t standing, needs_no_new_privs, has_trapped, binding_count, file_count;
    struct asc_lsm_image image;
    struct asc_lsm_binding {
        uint32_t policy, index;
        struct asc_state state;
    } bindings[ASC_LSM_BINDINGS];
    struct asc_lsm_file { /* Closing one of these files is a move. */
        asc_move_set moves;
        uint32_t identity, fd : 30, binding : 2;
    } files[ASC_LSM_FILES];
};

struct asc_lsm_event {
    char unit[ASC_UNIT_NAME_SIZE];
    struct asc_call call;
    struct asc_access_request wanted; /* This holds the access that is missing. */
    struct asc_state state;
    uint64_t object_bias;
    uint32_t violation, action, pid, user;
    uint32_t policy, move;       /* These refused the call. */
    uint32_t own_policy, object; /* These hold the site. */
    char program[ASC_PAGE_SIZE / 4];
    char target[ASC_PAGE_SIZE]; /* Only the bytes up to its terminator are sent. */
};
