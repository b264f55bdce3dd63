/* What the kernel says about another process. Nothing here takes that process's word. */
#pragma once

#include "admission/maps.h"
#include "array.h"
#include "elf_file.h"

struct mappings {
    ARRAY_FIELDS(struct asc_mapping);
    char *text;
};

/* `process` is a descriptor of /proc/PID throughout. */
int process_open(int pid);
int mappings_open(int process);
/* The executable ones only. */
bool mappings_read(struct mappings *mappings, int maps);
bool mappings_read_all(struct mappings *mappings, int tid);
void mappings_free(struct mappings *mappings);
const struct asc_mapping *mapping_at(const struct mappings *mappings, uint64_t address);

bool mapping_open(const struct asc_mapping *mapping, int root, struct elf_file *elf);
/* By the kernel's own link to the file, so with no name. That takes CAP_SYS_ADMIN. */
bool mapping_open_linked(const struct asc_mapping *mapping, int process, struct elf_file *elf);

struct asc_file_identity process_standard_error(int process);
/* The caller frees it. */
char *process_status(int process);
/* What follows a label such as "Uid" in that text, or NULL. */
const char *status_line(const char *status, const char *name);
/* A number from /proc/PID/status, such as "Tgid", or -1. */
int process_status_field(int process, const char *name);
bool process_is_leader(int tid);
uint32_t process_file_system_user(int process);
bool process_has_capability(int process, unsigned capability);
bool process_shares_our(int process, const char *namespace);
bool process_catches(int process, int signal);
bool process_has_pending(int process, int signal);
bool process_ignores(int process, int signal);
/* A duplicate of one of its descriptors, or -1. */
int process_borrow(int process, int fd);
