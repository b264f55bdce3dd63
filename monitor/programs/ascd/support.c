/* Tests each requirement of the LSM. The ones that need no call of bpf come first. */
#include "support.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "kernel.h"

#define SECURITY "/sys/kernel/security/"
#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define LINE_SIZE 256

/* The kernel gives its first namespaces these fixed inode numbers. */
#define FIRST_PID_NAMESPACE 0xeffffffc
#define FIRST_USER_NAMESPACE 0xeffffffd

static bool is_in_namespace(const char *path, ino_t number) {
    struct stat status;
    return stat(path, &status) < 0 || status.st_ino == number;
}

static bool runs_on_host(struct failure *failure) {
    return (is_in_namespace("/proc/self/ns/pid", FIRST_PID_NAMESPACE) &&
            is_in_namespace("/proc/self/ns/user", FIRST_USER_NAMESPACE)) ||
           fail(failure, "this is a container, whose kernel belongs to its host; use "
                         "`paths: landlock` for rules without a tracer");
}

static bool is_recent(struct failure *failure) {
    struct utsname system;
    uname(&system);
    return strverscmp(system.release, "6.1") >= 0 ||
           fail(failure, "Linux %s is too old; boot 6.1 or later", system.release);
}

static bool read_line(const char *path, char line[LINE_SIZE]) {
    SCOPED_FD file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, line, LINE_SIZE - 1);
    line[size > 0 ? size : 0] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return size > 0;
}

static bool calls_hooks(struct failure *failure) {
    char active[LINE_SIZE], delimited[LINE_SIZE + 2];
    if (!read_line(SECURITY "lsm", active))
        return true;
    snprintf(delimited, sizeof delimited, ",%s,", active);
    return strstr(delimited, ",bpf,") ||
           fail(failure, "`bpf` is not among the kernel's active LSMs; boot with lsm=%s,bpf",
                active);
}

static bool lets_hooks_read(struct failure *failure) {
    char modes[LINE_SIZE];
    return !read_line(SECURITY "lockdown", modes) || !strstr(modes, "[confidentiality]") ||
           fail(failure, "the kernel's lockdown keeps BPF from reading its memory; boot with "
                         "lockdown=integrity");
}

/* `hook` is the BTF id of a hook, which the kernel needs in order to verify the program. */
static bool takes_programs(int hook, struct failure *failure) {
    static const struct bpf_insn allow[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                            {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_LSM_MAC,
                .attach_btf_id = (uint32_t)hook);
    SCOPED_FD program = bpf_prog_load(BPF_PROG_TYPE_LSM, "asc_check", "Dual MIT/GPL", allow,
                                      ASC_COUNT(allow), &options);
    return program >= 0 || fail(failure, "the kernel refuses BPF LSM programs: %m; give ascd "
                                         "CAP_SYS_ADMIN, or boot a kernel that allows them");
}

/* Returns the BTF id of a hook that every kernel with BPF LSMs has, or a negative number. */
static int find_hook(void) {
    libbpf_set_print(NULL);
    struct btf *types = btf__parse_raw(KERNEL_TYPES);
    int hook = types ? btf__find_by_name_kind(types, "bpf_lsm_task_prctl", BTF_KIND_FUNC) : -1;
    btf__free(types);
    return hook;
}

bool check_support(struct failure *failure) {
    if (!runs_on_host(failure) || !is_recent(failure))
        return false;
    if (access(KERNEL_TYPES, R_OK) < 0)
        return fail(failure, "this kernel doesn't describe its types; boot one with "
                             "CONFIG_DEBUG_INFO_BTF");
    int hook = find_hook();
    if (hook < 0)
        return fail(failure, "this kernel has no BPF LSM; boot one with CONFIG_BPF_LSM");
    return calls_hooks(failure) && lets_hooks_read(failure) && kernel_can_pin(failure) &&
           (geteuid() != 0 || takes_programs(hook, failure));
}
