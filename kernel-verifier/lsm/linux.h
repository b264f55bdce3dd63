/*
 * Declares the kernel's fields that the LSM reads. libbpf finds each in the running kernel's BTF.
 */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
// clang-format off
struct super_block { uint32_t s_dev; unsigned long s_magic; };
struct inode { uint16_t i_mode; uint32_t i_generation; uint64_t i_ino; struct super_block *i_sb; };
struct pid { struct hlist_head { void *first; } tasks[1]; };
struct proc_inode { struct pid *pid; unsigned fd; struct inode vfs_inode; };
struct qstr { uint32_t len; const unsigned char *name; };
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct seqcount { unsigned sequence; };
struct seqcount_spinlock { struct seqcount seqcount; };
struct dentry {
    struct seqcount_spinlock d_seq; struct hlist_bl_node d_hash; struct qstr d_name;
    struct dentry *d_parent; struct inode *d_inode; struct super_block *d_sb;
};
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct file { struct path f_path; struct inode *f_inode; unsigned f_flags, f_mode; };
struct fdtable { unsigned max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root; };
struct filename { const char *name; };
struct nameidata { struct path path; int total_link_count; struct filename *name; };
struct vm_area_struct { unsigned long vm_start, vm_pgoff; struct file *vm_file; };
struct mm_struct { struct file *exe_file; };
struct linux_binprm { struct file *file; const char *filename; };
struct msghdr { void *msg_name; int msg_namelen; };
struct cred { struct { uint64_t val; } cap_effective; };
struct seccomp { int mode; };
struct kernel_siginfo { int si_errno; union { struct { unsigned _arch; } _sigsys; } _sifields; };
struct bpf_map { char name[16]; };
struct pt_regs { unsigned long di, si, dx, r10, r8, r9, bp, sp, ip, orig_ax; };
struct task_struct {
    struct task_struct *group_leader; struct pid *thread_pid; unsigned long atomic_flags;
    const struct cred *cred, *real_cred; struct seccomp seccomp; struct mm_struct *mm;
    struct fs_struct *fs; struct files_struct *files; struct nameidata *nameidata;
    struct hlist_node { struct hlist_node *next; } pid_links[1];
};
#pragma clang attribute pop

#define CURRENT bpf_get_current_task_btf()
#define REGISTERS ((struct pt_regs *)bpf_task_pt_regs(CURRENT))
#define OUTER(inner, type, field) ((type *)((uint64_t)(inner) - bpf_core_field_offset(type, field)))
/* The copy keeps libbpf from looking for our own types in the kernel. */
#define READ(from, ...) ({ typeof(from) from_ = (from); BPF_CORE_READ(from_, __VA_ARGS__); })
// clang-format on

enum { S_IFMT = 0170000, S_IFREG = 0100000, S_IFDIR = 0040000, PROC_SUPER_MAGIC = 0x9fa0 };
enum { FMODE_READ = 1, FMODE_WRITE = 2, FMODE_EXEC = 0x20, O_TMPFILE = 020000000 };
enum { CLONE_VFORK = 0x4000, CLONE_THREAD = 0x10000, EXCHANGE = 2, CAP_SYS_ADMIN = 21 };
enum { NO_NEW_PRIVS = 1, SIGKILL = 9, SIGSYS = 31 };

static struct file *file_at(uint64_t fd) {
    struct fdtable *table = CURRENT->files->fdt;
    struct file *file = NULL;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof file, table->fd + fd);
    return file;
}

/* This includes the inode's generation, since a later file may get the number of a deleted key. */
#define DEVICE_OF(inode) ((uint64_t)READ(inode, i_generation) << 32 | READ(inode, i_sb, s_dev))

static bool is_inode(const struct inode *inode, uint64_t device, uint64_t number) {
    return inode->i_ino == number && DEVICE_OF(inode) == device;
}
