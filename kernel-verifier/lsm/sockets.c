/* The hooks for calls that take an address. Each gets the kernel's copy. */

static __always_inline int reach_out(uint32_t family, const char *address, uint32_t size) {
    ENTER(hook, family);
    struct request *request = hook.request;
    size = !address ? 0 : size < sizeof request->address ? size : sizeof request->address;
    __builtin_memset(&request->address, 0, sizeof request->address);
    barrier_var(size);
    bpf_probe_read_kernel(&request->address, size & 0xff, address);
    struct asc_access_request *wanted = add_access(request, 0);
    char *name = (char *)offset_of(request->subjects[0].name);
    enum asc_address_kind kind =
        asc_read_address(&request->address, size, request->number == ASC_NR_connect, wanted, name);
    wanted->name = kind == ASC_ADDRESS_NAMED ? name : NULL;
    request->count = kind != ASC_ADDRESS_FREE;

    /*
     * A path is judged once the kernel has resolved it. If that hook is missed, the call is
     * refused.
     */
    hook.thread->socket_path = address;
    barrier(); /* The BPF verifier allows this addition to a number, but not to a typed pointer. */
    hook.thread->socket_path += offsetof(struct asc_address, data);
    hook.thread->verdict_on_peer = kind == ASC_ADDRESS_PATH ? -EACCES : 0;
    return kind == ASC_ADDRESS_PATH ? 0 : decide(&hook);
}

SEC("lsm/socket_bind") int BPF_PROG(on_bind, void *socket, char *address, int size) {
    return reach_out(ASC_FAMILY_BIND, address, (uint32_t)size);
}

SEC("lsm/socket_connect") int BPF_PROG(on_connect, void *socket, char *address, int size) {
    return reach_out(ASC_FAMILY_CONNECT, address, (uint32_t)size);
}

SEC("lsm/socket_sendmsg") int BPF_PROG(on_send, void *socket, struct msghdr *message) {
    return reach_out(ASC_FAMILY_CONNECT, message->msg_name, (uint32_t)message->msg_namelen);
}

SEC("lsm/socket_listen") int BPF_PROG(on_listen) {
    ENTER(hook, 0);
    return decide(&hook);
}

/* A socket knows only the name that it was bound to, perhaps in another mount namespace. */
SEC("fexit/kern_path")
int BPF_PROG(on_socket_path, char *spelling, int flags, struct path *path, int error) {
    HOOK(hook, ASC_FAMILY_CONNECT);
    if (error || !hook.request)
        return 0;
    add_file(hook.request, path->mnt, path->dentry, ASC_ACCESS_REACH);
    hook.request->subjects->spelled_at = spelling;
    /* A hardened child must be able to ask for its own admission. */
    bool is_asking = !hook.process->image.policy &&
                     matches(offset_of(memory.socket), (uint64_t)hook.request->accesses[0].name);
    hook.thread->verdict_on_peer = is_asking ? 0 : decide(&hook);
    return 0;
}

#define ON_PEER(name)                                                                              \
    SEC("lsm/" #name) int BPF_PROG(on_##name) {                                                    \
        ENTER(hook, ASC_FAMILY_CONNECT);                                                           \
        return hook.thread->verdict_on_peer ? -EACCES : 0;                                         \
    }
ON_PEER(unix_stream_connect)
ON_PEER(unix_may_send)
