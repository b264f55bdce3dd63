/* Builds the name of a file that the kernel has resolved, as seen from the process's root. */

#define NAME_MAX 255
#define NAME_ROOM (ASC_PAGE_SIZE + NAME_MAX + 1)
/* This empty string stands for a name that is too long or leads out of the root. */
#define UNNAMED ((char *)offsetof(struct asc_lsm_memory, unnamed))

#define place_of(path) ((struct place){(path)->mnt, (path)->dentry})

static struct vfsmount *mount_above(const struct vfsmount *mount) {
    return &READ(OUTER(mount, struct mount, mnt), mnt_parent)->mnt;
}

/* Is this a pipe, a socket or a memfd? */
static bool is_nameless(const struct place *place) {
    return READ(place->dentry, d_parent) == place->dentry &&
           READ(place->mount, mnt_root) != place->dentry;
}

static struct proc_inode *in_proc(const struct dentry *dentry) {
    return OUTER(READ(dentry, d_inode), struct proc_inode, vfs_inode);
}

struct climb {
    struct place at;
    char *name; /* The name grows to the left. */
    uint64_t room, has_arrived;
};

static long go_up(uint32_t step, struct climb *climb) {
    struct vfsmount *mount = climb->at.mount;
    struct dentry *dentry = climb->at.dentry, *top = READ(mount, mnt_root);
    if (mount == CURRENT->fs->root.mnt && dentry == CURRENT->fs->root.dentry)
        return climb->has_arrived = true, ASC_DONE;
    if (dentry == top) {
        climb->at.dentry = READ(OUTER(mount, struct mount, mnt), mnt_mountpoint);
        climb->at.mount = mount_above(mount);
        return climb->at.mount == mount ? ASC_DONE : ASC_NEXT;
    }
    unsigned version = READ(dentry, d_seq.seqcount.sequence);
    struct dentry *parent = READ(dentry, d_parent);
    bool is_self = parent == top && READ(dentry, d_sb, s_magic) == PROC_SUPER_MAGIC &&
                   READ(in_proc(dentry), pid) == CURRENT->group_leader->thread_pid;
    uint64_t size = is_self ? sizeof "self" - 1 : READ(dentry, d_name.len);
    if (parent == dentry || size > NAME_MAX || size >= climb->room)
        return ASC_DONE;
    char *start = ASC_AT(climb->name - size - 1);
    *start = '/';
    const void *text = is_self ? (const void *)"self" : READ(dentry, d_name.name);
    barrier_var(size);
    bpf_probe_read_kernel(start + 1, size & NAME_MAX, text);
    /* If the dentry has been renamed meanwhile, the step is taken again. */
    if (version % 2 == 0 && version == READ(dentry, d_seq.seqcount.sequence))
        climb->at.dentry = parent, climb->name -= size + 1, climb->room -= size + 1;
    return ASC_NEXT;
}

/* Returns the name's offset, or UNNAMED. `buffer` is the offset of the room for it. */
VERIFIED_ONCE uint64_t climb_to_root(const struct place *place, uint64_t buffer,
                                     bool is_temporary) {
    if (!place)
        return 0;
    char *end = (char *)buffer + NAME_ROOM - sizeof "/#0";
    struct climb climb = {*place, end, ASC_PAGE_SIZE - sizeof "/#0", false};
    /* To the rules, every O_TMPFILE file has this name. */
    __builtin_memcpy(ASC_AT(end), "/#0", sizeof "/#0");
    if (is_temporary)
        climb.at.dentry = READ(climb.at.dentry, d_parent);
    ASC_REPEAT(2 * ASC_PAGE_SIZE, go_up, climb, climb);
    if (!is_temporary)
        *ASC_AT(end + (climb.name == end)) = '\0';
    return climb.has_arrived ? (uint64_t)climb.name : (uint64_t)UNNAMED;
}

static char *name_of(const struct place *place, char *buffer) {
    return (char *)climb_to_root(place, offset_of(buffer), false);
}

/* The kernel's own routine is faster, but doesn't say when a name has left the process's root. */
static __always_inline char *quick_name_of(struct file *file, const struct path *root,
                                           char *buffer) {
    struct vfsmount *mount = file->f_path.mnt;
    for (int depth = 0; depth < 3 && mount != root->mnt; depth++)
        mount = mount_above(mount);
    bool is_plain = mount == root->mnt && root->dentry == root->mnt->mnt_root &&
                    file->f_inode->i_sb->s_magic != PROC_SUPER_MAGIC &&
                    bpf_d_path(&file->f_path, buffer, ASC_PAGE_SIZE) > (long)sizeof "/";
    /* bpf_d_path also appends " (deleted)" to a file that has been unlinked, perhaps just now. */
    return is_plain && file->f_path.dentry->d_hash.pprev ? (char *)offset_of(buffer) : NULL;
}
