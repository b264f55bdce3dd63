/* Maps an address in a process to its place in a file, and finds the caller of a system call. */

struct locating {
    const struct asc_lsm_image *image;
    struct {
        uint64_t address, object;
    } found;
};

#define NO_OBJECT UINT64_MAX

static long try_placement(uint64_t i, struct locating *search) {
    if (i >= ASC_LSM_PLACEMENTS)
        return ASC_DONE;
    const struct asc_lsm_placement *placement = &search->image->placements[i];
    uint64_t offset = search->found.address - placement->page * ASC_PAGE_SIZE;
    if (offset - 1 >= placement->size)
        return ASC_NEXT;
    search->found.address = (uint32_t)(placement->address + offset);
    search->found.object = placement->object;
    return ASC_DONE;
}

static __always_inline struct locating locate(const struct asc_lsm_image *image, uint64_t address) {
    struct locating search = {image, {address, NO_OBJECT}};
    ASC_REPEAT(image->placement_count, try_placement, search, search.found);
    return search;
}

static bool read_word(void *context, uint64_t address, uint64_t *word) {
    return bpf_probe_read_user(word, sizeof *word, (void *)address) == 0;
}

static long as_late_address(void *task, struct vm_area_struct *area, uint64_t *address) {
    *address += area->vm_pgoff * ASC_PAGE_SIZE - area->vm_start +
                ASC_LSM_LATE_START(area->vm_file->f_inode->i_ino);
    return 0;
}

struct unwinding {
    const struct asc_lsm_image *image;
    struct {
        struct asc_cursor cursor;
        uint64_t caller, depth;
    } now;
};

static long unwind(uint32_t step, struct unwinding *stack) {
    uint64_t address = stack->now.cursor.address;
    struct locating at = locate(stack->image, address);
    if (at.found.object == NO_OBJECT) {
        /* The lookup is busy while another thread maps memory. The step is then taken again. */
        if (bpf_find_vma(CURRENT, address, as_late_address, &address, 0) == -EBUSY)
            return ASC_NEXT;
        at = locate(stack->image, address);
    }
    const struct asc_frame *frame = asc_frame_at(&policy_at(stack->image->policy)->table,
                                                 (uint32_t)at.found.object, at.found.address);
    if (!frame && at.found.object == 0)
        stack->now.caller = at.found.address;
    bool goes_on = frame && ++stack->now.depth < ASC_MAX_FRAMES;
    return goes_on && asc_unwind(&stack->now.cursor, frame, read_word, NULL) ? ASC_NEXT : ASC_DONE;
}

VERIFIED_ONCE uint64_t caller_of(const struct asc_lsm_process *process) {
    if (!process || !process->image.policy)
        return ASC_UNKNOWN_CALLER;
    const struct pt_regs *at = REGISTERS;
    struct unwinding stack = {&process->image, {{at->ip, at->sp, at->bp}, process->spawner}};
    ASC_REPEAT(1 << 18, unwind, stack, stack.now);
    return stack.now.caller;
}
