/*
 * Enforces protected paths, from which only a file that ascd has found intact may run. These hooks
 * apply to all processes, so ascd attaches them only if it has such a path.
 */

/* This marks the files that ascd has found intact. Opening a file for writing removes its mark. */
MAP(asc_vouched, INODE_STORAGE, int, uint32_t, 0, BPF_F_NO_PREALLOC);
/*
 * This marks a task whose exec has followed a link under a protected path, which may lead anywhere.
 */
MAP(asc_by_link, TASK_STORAGE, int, uint32_t, 0, BPF_F_NO_PREALLOC);

/* The paths are those of ascd's root, and mean nothing in a container. */
static __always_inline bool is_protected(struct request *request, struct place place) {
    request->subjects[1].place = place;
    const char *name = name_of(&request->subjects[1].place, request->subjects[1].name);
    request->event.wanted = (struct asc_access_request){.access = ASC_ACCESS_EXECUTE, .name = name};
    if (!is_inode(CURRENT->fs->root.dentry->d_inode, memory.root_device, memory.root_inode))
        return false;
    for (size_t i = 0; name != UNNAMED && i < ASC_LSM_PROTECTED && i < memory.protected_count; i++)
        if (matches(offset_of(memory.protected[i]), (uint64_t)name))
            return true;
    return false;
}

SEC("lsm/file_open") int BPF_PROG(protect_open, struct file *file) {
    if (file->f_mode & FMODE_WRITE)
        bpf_inode_storage_delete(&asc_vouched, file->f_inode);
    else if (file->f_flags & FMODE_EXEC && !CURRENT->nameidata->total_link_count)
        bpf_task_storage_delete(&asc_by_link, CURRENT);
    return 0;
}

SEC("lsm/path_truncate") int BPF_PROG(protect_truncate, struct path *path) {
    bpf_inode_storage_delete(&asc_vouched, path->dentry->d_inode);
    return 0;
}

SEC("lsm/inode_follow_link") int BPF_PROG(protect_link, struct dentry *dentry) {
    if (asc_operation_of((uint32_t)REGISTERS->orig_ax)->family != ASC_FAMILY_EXEC)
        return 0;
    if (CURRENT->nameidata->total_link_count == 1)
        bpf_task_storage_delete(&asc_by_link, CURRENT);
    REQUEST(request);
    if (!request)
        return -ENOMEM;
    bool is_unmarked =
        is_protected(request, (struct place){CURRENT->nameidata->path.mnt, dentry}) &&
        !bpf_task_storage_get(&asc_by_link, CURRENT, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    return is_unmarked ? -ENOMEM : 0;
}

SEC("lsm/bprm_check_security") int BPF_PROG(protect_exec, struct linux_binprm *program) {
    if (bpf_inode_storage_get(&asc_vouched, program->file->f_inode, NULL, 0))
        return 0;
    REQUEST(request);
    if (!request)
        return -ENOMEM;
    if (!is_protected(request, place_of(&program->file->f_path)) &&
        !bpf_task_storage_get(&asc_by_link, CURRENT, NULL, 0))
        return 0;
    report(offset_of(request), ASC_VIOLATES_PROTECTED, ASC_FAILED);
    return -EACCES;
}
