/* The hooks for calls that take a path. Each gets the object that the kernel has resolved. */

#define FILE_TYPE(dentry) (READ(dentry, d_inode, i_mode) & S_IFMT)

VERIFIED_ONCE uint64_t name_subject(uint64_t offset, const struct place *link) {
    struct subject *subject = reach(offset);
    struct dentry *dentry = subject->place.dentry;
    /* A pipe goes by its link in /proc. A memfd's name has no leading slash, so nothing matches. */
    bool has_name = !is_nameless(&subject->place);
    if (has_name || (link && link->dentry && FILE_TYPE(dentry) != S_IFREG))
        return (uint64_t)name_of(has_name ? &subject->place : link, subject->name);
    bpf_probe_read_kernel_str(subject->name, NAME_MAX, READ(dentry, d_name.name));
    return offset_of(subject->name);
}

/* The kernel's copy of the path is gone by now, and a sibling may have changed the program's. */
static __always_inline void add_file(struct request *request, struct vfsmount *mount,
                                     struct dentry *dentry, uint32_t access) {
    uint64_t index = request->count % ASC_MAX_OPERANDS;
    struct subject *subject = &request->subjects[index];
    struct asc_access_request *wanted = add_access(request, access);
    subject->place = (struct place){mount, dentry};
    uint64_t path = argument(request, request->operation.operands[index].position);
    subject->spelled_at = (char *)(path & ASC_UNTAGGED_BITS);
    wanted->name = (char *)name_subject(offset_of(subject), NULL),
    wanted->spelling_may_differ = true;
}

/*
 * Returns the ASC_ACCESS_ bits that this descriptor is open for, or zero if it is not for the
 * subject's file.
 */
static uint32_t held_for(uint64_t fd, const struct subject *subject) {
    struct file *file = file_at((uint32_t)fd);
    if (!file || READ(file, f_inode) != READ(subject->place.dentry, d_inode))
        return 0;
    return READ(file, f_mode) & (FMODE_READ | FMODE_WRITE);
}

/* Does this policy have the spelling as a constant, and also let the program replace the link? */
VERIFIED_ONCE bool is_own_link(uint64_t policy, uint64_t offset) {
    struct request *request = reach(offset);
    const struct asc_table *table = &policy_at(policy)->table;
    if (!policy || asc_missing_access(table, request->accesses) == request->accesses[0].access)
        return false;
    char *link = name_of(&request->subjects[0].place, request->subjects[0].name);
    return link == UNNAMED || asc_may_replace(table, link);
}

SEC("lsm/inode_follow_link") int BPF_PROG(on_follow_link, struct dentry *dentry) {
    ENTER(hook, ~0u);
    struct subject *link = hook.request->subjects;
    const struct nameidata *lookup = CURRENT->nameidata;
    hook.thread->link = link->place = (struct place){lookup->path.mnt, dentry};
    char first = 0;
    bpf_probe_read_kernel(&first, 1, dentry->d_name.name);
    /* A descriptor's link in /proc, and `cwd`, lead wherever the process likes. */
    bool distrusts = dentry->d_sb->s_magic == PROC_SUPER_MAGIC && (first == 'c' || first <= '9');
    hook.thread->link_fd = distrusts ? READ(in_proc(link->place.dentry), fd) : UINT32_MAX;
    distrusts |= lookup->total_link_count > 1 && hook.thread->distrusts_links;

    struct asc_access_request *wanted =
        add_access(hook.request, UINT32_MAX & ~(uint32_t)ASC_ACCESS_SUBTREE);
    wanted->caller = ASC_ANY_CALLER, link->spelled_at = READ(lookup, name, name);
    if (wanted->family & (ASC_FAMILY_OPEN | ASC_FAMILY_EXEC) && read_spelling(link, wanted))
        for (size_t i = 0; !distrusts && i < ASC_LSM_BINDINGS; i++)
            distrusts = is_own_link(hook.process->bindings[i].policy, offset_of(hook.request));
    hook.thread->distrusts_links = distrusts;
    return 0;
}

/*
 * Returns the kernel's copy of the path, which exists while the lookup lasts. Returns NULL if the
 * lookup followed a link that the program controls.
 */
static __always_inline const char *trusted_spelling(struct thread *thread) {
    const struct nameidata *lookup = CURRENT->nameidata;
    if (!lookup->total_link_count)
        thread->link.dentry = NULL, thread->link_fd = UINT32_MAX, thread->distrusts_links = false;
    const char *spelling = lookup->name->name;
    barrier_var(spelling);
    return thread->distrusts_links ? NULL : spelling;
}

SEC("lsm/file_open") int BPF_PROG(on_open, struct file *file) {
    if (is_inode(file->f_inode, memory.key_device, memory.key_inode) && has_standing(ASC_LACKS_KEY))
        return refuse_outright(ASC_VIOLATES_SECRET, NULL);
    ENTER(hook, ASC_FAMILY_OPEN | ASC_FAMILY_EXEC);
    struct thread *thread = hook.thread;
    struct subject *subject = hook.request->subjects;
    struct asc_access_request *wanted = add_access(hook.request, asc_access_to_open(file->f_flags));
    subject->spelled_at = trusted_spelling(hook.thread);
    if (wanted->family == ASC_FAMILY_EXEC)
        return 0;
    /* openat2 may have started from another root. */
    wanted->spelling_may_differ = hook.request->number == ASC_NR_openat2;
    subject->place = place_of(&file->f_path);
    thread->opened = (uint64_t)file;
    if (file->f_flags & O_TMPFILE)
        wanted->name = (char *)climb_to_root(&subject->place, offset_of(subject->name), true);
    else if (!(wanted->name = quick_name_of(file, &CURRENT->fs->root, subject->name)))
        wanted->name = (char *)name_subject(offset_of(subject), &thread->link);

    /*
     * The process's own pipes and memfds don't count as files. /dev/stdout and the like need no
     * rule for the access that their descriptor already has.
     */
    uint32_t held = thread->link.dentry ? held_for(thread->link_fd, subject) : 0;
    bool is_special = held && is_nameless(&subject->place);
    if ((is_special && (file->f_inode->i_mode & S_IFMT) != S_IFREG) ||
        ((is_special || thread->link_fd <= 2) && !(wanted->access & ~held)))
        wanted->access = 0;
    return decide(&hook);
}

/* O_CREAT makes the file before file_open is asked, and a socket's file is made here too. */
SEC("lsm/path_mknod") int BPF_PROG(on_mknod, struct path *parent, struct dentry *dentry) {
    ENTER(hook, ASC_FAMILY_OPEN | ASC_FAMILY_MKNOD | ASC_FAMILY_BIND);
    struct request *request = hook.request;
    struct asc_access_request *wanted = request->accesses;
    /* The kernel asks before it knows that the name exists, as it does for /dev/stdout. */
    if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
        return 0;
    add_file(request, parent->mnt, dentry, ASC_ACCESS_WRITE);
    if (wanted->family == ASC_FAMILY_BIND) {
        wanted->access = ASC_ACCESS_REACH, request->subjects->spelled_at = hook.thread->socket_path;
    } else if (wanted->family == ASC_FAMILY_OPEN) {
        if (request->operation.flags != ASC_NO_ARGUMENT)
            wanted->access |= asc_access_to_open(argument(request, request->operation.flags));
        wanted->spelling_may_differ = request->number == ASC_NR_openat2;
        request->subjects->spelled_at = trusted_spelling(hook.thread);
    }
    return decide(&hook);
}

SEC("lsm/bprm_creds_for_exec") int BPF_PROG(on_exec, struct linux_binprm *program) {
    HOOK(hook, ASC_FAMILY_EXEC);
    /* no_new_privs is a thread's own, and one without it could turn the rules on a setuid file. */
    if (hook.process && hook.process->needs_no_new_privs && !(CURRENT->atomic_flags & NO_NEW_PRIVS))
        return -EPERM;
    if (!hook.request)
        return hook.error;
    const struct path *path = &program->file->f_path;
    add_file(hook.request, path->mnt, path->dentry, ASC_ACCESS_EXECUTE);
    hook.request->subjects->spelled_at = hook.thread->distrusts_links ? NULL : program->filename;
    hook.request->accesses->spelling_may_differ = false;
    return decide(&hook);
}

#define ON_ENTRY(name, family)                                                                     \
    SEC("lsm/path_" #name) int BPF_PROG(on_##name, struct path *parent, struct dentry *dentry) {   \
        ENTER(hook, ASC_FAMILY_##family);                                                          \
        return add_file(hook.request, parent->mnt, dentry, ASC_ACCESS_WRITE), decide(&hook);       \
    }
ON_ENTRY(mkdir, MKDIR)
ON_ENTRY(rmdir, UNLINK)
ON_ENTRY(unlink, UNLINK)
ON_ENTRY(symlink, LINK)

SEC("lsm/path_link")
int BPF_PROG(on_link, struct dentry *old, struct path *parent, struct dentry *new) {
    ENTER(hook, ASC_FAMILY_LINK);
    add_file(hook.request, parent->mnt, old, ASC_ACCESS_WRITE);
    add_file(hook.request, parent->mnt, new, ASC_ACCESS_WRITE);
    return decide(&hook);
}

#define TO_MOVE(dentry) (ASC_ACCESS_WRITE | (FILE_TYPE(dentry) == S_IFDIR ? ASC_ACCESS_SUBTREE : 0))

SEC("lsm/path_rename")
int BPF_PROG(on_rename, struct path *from, struct dentry *a, struct path *to, struct dentry *b) {
    ENTER(hook, ASC_FAMILY_RENAME);
    struct request *request = hook.request;
    request->exchanges = request->number == ASC_NR_renameat2 && argument(request, 4) & EXCHANGE;
    add_file(request, from->mnt, a, TO_MOVE(a));
    add_file(request, to->mnt, b, request->exchanges ? TO_MOVE(b) : ASC_ACCESS_WRITE);
    return decide(&hook);
}

/*
 * Decides a change to a file's attributes. Without `mount`, it uses the mount that the call has
 * just asked to write to.
 */
static __always_inline int change(uint32_t family, struct vfsmount *mount, struct dentry *dentry) {
    ENTER(hook, family);
    add_file(hook.request, mount ?: hook.thread->mount, dentry, ASC_ACCESS_WRITE);
    const struct subject *subject = hook.request->subjects;
    const struct asc_operand *by = hook.request->operation.operands;
    uint64_t fd =
        argument(hook.request, by->use == ASC_USE_CHANGE_OPEN_FILE ? by->position : by->dirfd);
    /* Whoever holds a file for writing was allowed to write it, perhaps through a constant. */
    uint32_t held = held_for(fd, subject) | held_for(hook.thread->link_fd, subject);
    if (FILE_TYPE(dentry) == S_IFREG ? held & FMODE_WRITE : held && is_nameless(&subject->place))
        hook.request->accesses[0].access = 0;
    return decide(&hook);
}

#define ON_CHANGE(name, family)                                                                    \
    SEC("lsm/path_" #name) int BPF_PROG(on_##name, struct path *path) {                            \
        return change(ASC_FAMILY_##family, path->mnt, path->dentry);                               \
    }
ON_CHANGE(truncate, TRUNCATE)
ON_CHANGE(chmod, CHMOD)
ON_CHANGE(chown, CHOWN)

/* Linux 6.2 moved ACLs to hooks of their own. ascd loads those where they exist. */
#define ON_ATTRIBUTE(name)                                                                         \
    SEC("?lsm/inode_" #name) int BPF_PROG(on_##name, void *map, struct dentry *dentry) {           \
        return change(ASC_FAMILY_XATTR, NULL, dentry);                                             \
    }
ON_ATTRIBUTE(setxattr)
ON_ATTRIBUTE(removexattr)
ON_ATTRIBUTE(set_acl)
ON_ATTRIBUTE(remove_acl)

/* Linux 6.9 put another argument first. */
SEC("lsm/inode_setattr") int on_setattr(void *arguments) {
    struct dentry *dentry = NULL;
    bpf_get_func_arg(arguments, (uint32_t)bpf_get_func_arg_cnt(arguments) - 2, (void *)&dentry);
    return change(ASC_FAMILY_UTIMES, NULL, dentry);
}

/*
 * These hooks note that mount. If one is missed, an older mount gives another true name of the
 * file, or none.
 */
#define ON_WRITE(name, type, its_mount)                                                            \
    SEC("fentry/mnt_" #name) int BPF_PROG(on_##name, type *object) {                               \
        struct thread *thread = confined(CURRENT);                                                 \
        return thread ? (thread->mount = its_mount, 0) : 0;                                        \
    }
ON_WRITE(want_write, struct vfsmount, object)
ON_WRITE(want_write_file, struct file, object->f_path.mnt)
