/* Checks a table's tags in the kernel, and binds a process to that table's policy. */

MAP(asc_key, ARRAY, uint32_t, struct blake2b, 1, 0);
MAP(asc_tickets, HASH, uint64_t, struct asc_lsm_image, 65536, BPF_F_NO_PREALLOC);

struct checking {
    const struct asc_table *table;
    struct blake2b *key;
    uint64_t is_forged;
};

static long check_descriptor(uint32_t index, struct checking *check) {
    check->is_forged = !asc_descriptor_is_authentic(check->table, index, blake2b, check->key);
    return check->is_forged ? ASC_DONE : ASC_NEXT;
}

/* ascd runs this. Nothing else gives a policy its seal, and no process is bound without one. */
SEC("syscall") int check_table(struct asc_lsm_table *given) {
    struct asc_table table;
    struct checking check = {&table, bpf_map_lookup_elem(&asc_key, &(uint32_t){0}), 0};
    asc_table_lay_out(&table, (void *)(uint64_t)given->offset, given->size);
    if (!check.key || given->size < sizeof *table.seal + sizeof *table.header ||
        !asc_header_is_authentic(&table, blake2b, check.key))
        return EKEYREJECTED;
    ASC_REPEAT(ASC_AT(table.header)->descriptor_count, check_descriptor, check, check.is_forged);
    if (check.is_forged)
        return EKEYREJECTED;
    policy_at(given->policy)->table = table;
    return 0;
}

SEC("syscall") int identify(struct asc_lsm_identity *file) {
    struct inode *inode = READ(file_at(file->fd), f_inode);
    file->device = DEVICE_OF(inode), file->inode = READ(inode, i_ino);
    void *link = READ(OUTER(inode, struct proc_inode, vfs_inode), pid, tasks[0].first);
    file->task = (uint64_t)OUTER(link, struct task_struct, pid_links);
    return 0;
}

/* Returns the kernel's mode of preemption, or an error if the mode was fixed at build time. */
SEC("syscall") int preemption(void *unused) {
    const char name[] = "preempt_dynamic_mode";
    uint64_t address = 0;
    int mode = (int)bpf_kallsyms_lookup_name(name, sizeof name, 0, (void *)&address);
    return mode ?: (int)bpf_probe_read_kernel(&mode, sizeof mode, (void *)address) ?: mode;
}

static int bind(struct asc_lsm_process *process, const struct asc_lsm_image *image) {
    if (process->image.policy)
        return -EALREADY;
    /* A program that executes itself keeps the state that it had. */
    if (image->standing & ASC_HAS_KERNEL_RULES && !binding_of(process, image->policy)) {
        uint64_t index = process->binding_count;
        if (index >= ASC_LSM_BINDINGS)
            return -E2BIG;
        process->bindings[index].policy = image->policy;
        process->bindings[index].index = process->binding_count++;
        count_user(image->policy, 1);
        process->inspected |= image->inspected;
    }
    __sync_fetch_and_or(&process->standing, image->standing);
    count_user(image->policy, 1);
    bpf_probe_read_kernel(&process->image, sizeof *image, image);
    return -ASC_BOUND;
}

/*
 * This returns zero, so that the LSMs of other stores see the call too. ascd detaches it from an
 * older LSM, which then gains no more processes.
 */
SEC("lsm/task_prctl") int BPF_PROG(on_giving_up, int option, uint64_t standing) {
    struct asc_lsm_process *process = option == ASC_GIVE_UP_KEY ? own_process() : NULL;
    if (process)
        __sync_fetch_and_or(&process->standing, standing & ASC_LACKS_KEY);
    return 0;
}

SEC("lsm/task_prctl") int BPF_PROG(on_prctl, int option, uint64_t value) {
    if (option == ASC_STANDING && has_standing(value))
        return -ASC_BOUND;
    /* The runtime can't write ascd's log, so it reports a failed load or lookup in this way. */
    if (option == ASC_LOADING && value == ASC_REPORTS_LOAD && confined(CURRENT))
        return refuse_outright(ASC_VIOLATES_LOAD, (char *)REGISTERS->r10);
    /* A process can only bind itself, so a reused pid can't make a ticket bind the wrong one. */
    const struct asc_lsm_image *image =
        option == ASC_REDEEM ? bpf_map_lookup_elem(&asc_tickets, &(uint64_t){value}) : NULL;
    if (!image)
        return 0;
    bool has_no_new_privs = CURRENT->atomic_flags & NO_NEW_PRIVS;
    if (!has_no_new_privs && !(*(uint32_t *)&CURRENT->cred->cap_effective >> CAP_SYS_ADMIN & 1))
        return -EPERM;
    if (!policy_at(image->policy)->table.seal)
        return -EKEYREJECTED;

    struct asc_lsm_process *process = own_process();
    if (!process || !lock(process))
        return -ENOSPC;
    process->needs_no_new_privs = has_no_new_privs;
    int result = bind(process, image);
    unlock(process);
    bpf_map_delete_elem(&asc_tickets, &(uint64_t){value});
    return result;
}

/* The maps hold the key, and all that keeps a program confined. */
SEC("lsm/bpf_map") int BPF_PROG(on_map, struct bpf_map *map) {
    const char *name = map->name;
    if (!asc_equal(name, "asc", 3) || (name[3] != '_' && name[3] != '.') || !confined(CURRENT))
        return 0;
    return refuse_outright(ASC_VIOLATES_SECRET, NULL);
}

/*
 * Reports a call that the filter has refused, since the program's SIGSYS handler can't write ascd's
 * log. A program that has only given up the key logs its refusals itself.
 */
SEC("tp_btf/signal_generate") int BPF_PROG(on_trap, int signal, struct kernel_siginfo *info) {
    struct asc_lsm_process *process = signal == SIGSYS ? process_of(confined(CURRENT)) : NULL;
    uint32_t data = process ? (uint32_t)READ(info, si_errno) : 0;
    if (!process || !(process->image.policy || process->binding_count) ||
        (data & ~ASC_FILTER_VERDICT_MASK) != ASC_FILTER_MARK || process->has_trapped++)
        return 0;
    REQUEST(request);
    if (request) {
        request->event.call.architecture = READ(info, _sifields._sigsys._arch);
        report(offset_of(request), data & ASC_FILTER_VERDICT_MASK, ASC_KILLED);
    }
    return 0;
}
