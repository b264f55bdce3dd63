/* A request is one hook's scratch space. It also holds the event to send if the call is refused. */

struct request {
    uint64_t lock;
    struct asc_operation operation;
    uint32_t number; /* This is the call's number as a move names it. */
    uint32_t count, exchanges;
    struct asc_access_request accesses[ASC_MAX_OPERANDS];
    struct subject {
        struct place place;
        /* This points into the kernel's memory or the program's, or is NULL. */
        const char *spelled_at;
        char name[NAME_ROOM], spelling[ASC_PAGE_SIZE];
    } subjects[ASC_MAX_OPERANDS];
    struct asc_address address;
    struct asc_lsm_event event;
};
_Static_assert(sizeof(struct request) <= sizeof *memory.requests, "ASC_LSM_REQUESTS");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4 << 20);
} asc_events SEC(".maps");

/* Claims a free request. A hook can be preempted, so a per-CPU buffer would not be safe. */
static long try_request(uint32_t i, uint64_t *found) {
    uint64_t index = (bpf_get_smp_processor_id() + i) % ASC_LSM_REQUESTS;
    if (__sync_val_compare_and_swap(memory.requests[index], 0, 1))
        return ASC_NEXT;
    *found = offset_of(memory.requests[index]);
    return ASC_DONE;
}

static __always_inline struct request *begin_request(const struct pt_regs *at) {
    uint64_t found = 0;
    ASC_REPEAT(16 * ASC_LSM_REQUESTS, try_request, found, found);
    if (!found)
        return NULL;
    struct request *request = reach(found & -8ull);
    request->number = (uint32_t)at->orig_ax;
    request->event.call = (struct asc_call){at->ip,
                                            {at->di, at->si, at->dx, at->r10, at->r8, at->r9},
                                            request->number,
                                            ASC_NATIVE_ARCHITECTURE};
    request->operation = *asc_operation_of(request->number);
    request->count = request->exchanges = request->event.policy = 0;
    request->event.wanted = (struct asc_access_request){0};
    return request;
}

static __always_inline void end_request(struct request **request) {
    if (*request)
        unlock(*request);
}

/* Declares a pointer to a request, which is freed at the end of the scope. */
#define HELD __attribute__((cleanup(end_request))) struct request *
#define REQUEST(name) HELD name = begin_request(REGISTERS)

VERIFIED_ONCE int report(uint64_t offset, uint32_t violation, uint32_t action) {
    struct request *request = reach(offset);
    struct asc_lsm_event *event = &request->event;
    event->violation = violation, event->action = action;
    event->pid = bpf_get_current_pid_tgid() >> 32;
    event->user = (uint32_t)bpf_get_current_uid_gid();
    const struct asc_lsm_process *process = process_of(thread_of(CURRENT)) ?: &blank_process;
    bpf_probe_read_kernel(event->unit, sizeof event->unit, process->image.unit);
    struct locating site = locate(&process->image, event->call.site);
    event->own_policy = site.found.object == NO_OBJECT ? 0 : process->image.policy;
    event->object = (uint32_t)site.found.object;
    event->object_bias = event->call.site - site.found.address;
    long size = bpf_probe_read_kernel_str(event->target, ASC_PAGE_SIZE,
                                          ASC_AT(event->wanted.name ?: UNNAMED));
    request->subjects[0].place = place_of(&CURRENT->mm->exe_file->f_path);
    const char *program = name_of(&request->subjects[0].place, request->subjects[0].name);
    bpf_probe_read_kernel_str(event->program, sizeof event->program, ASC_AT(program));
    if (bpf_ringbuf_output(&asc_events, event, sizeof *event - (uint64_t)-size % ASC_PAGE_SIZE, 0))
        __sync_fetch_and_add(&memory.lost_events, 1);
    return 0;
}

/* `target` is a string in the program's memory, or NULL. */
static int refuse_outright(uint32_t violation, const char *target) {
    REQUEST(request);
    if (request && bpf_probe_read_user_str(request->subjects->spelling, ASC_PAGE_SIZE, target) > 0)
        request->event.wanted.name = (char *)offset_of(request->subjects->spelling);
    if (request)
        report(offset_of(request), violation, ASC_FAILED);
    return -EACCES;
}
