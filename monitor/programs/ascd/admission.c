/* ascd's side of admission. Nothing that the client says is believed, or used as a path. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "admission/filter.h"
#include "admission/landlock.h"
#include "admission/sigsys.h"
#include "bindings.h"
#include "core/interception.h"
#include "policies.h"
#include "verify/inspect.h"
#include "verify/log.h"
#include "verify/page_key.h"

struct client {
    int channel;
    int process;
    struct ucred peer;
    struct asc_request request;
};

/*
 * The pid might have passed to another process before /proc/PID was opened. That is ruled out if a
 * process with that pid then repeats a ticket which was sent only afterwards.
 */
static bool receive_request(struct client *client, uint64_t ticket) {
    getsockopt(client->channel, SOL_SOCKET, SO_PEERCRED, &client->peer,
               &(socklen_t){sizeof client->peer});
    client->process = process_open(client->peer.pid);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(struct ucred))];
    } control = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){.iov_base = &client->request, .iov_len = sizeof client->request},
        .msg_iovlen = 1,
        .msg_control = &control,
        .msg_controllen = sizeof control};
    return send(client->channel, &ticket, sizeof ticket, 0) == sizeof ticket &&
           recvmsg(client->channel, &message, 0) == sizeof client->request &&
           !(message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) &&
           control.header.cmsg_type == SCM_CREDENTIALS &&
           !memcmp(CMSG_DATA(&control.header), &client->peer.pid, sizeof client->peer.pid) &&
           client->request.version == ASC_FORMAT_VERSION && client->request.ticket == ticket;
}

static bool has_our_root(const struct daemon *daemon, const struct client *client) {
    struct stat ours, theirs;
    return fstat(daemon->root, &ours) == 0 && fstatat(client->process, "root", &theirs, 0) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

/*
 * These are seccomp's own terms, and have the same reason: nobody may impose rules on a setuid
 * program.
 */
static bool may_be_confined(const struct client *client) {
    return process_status_field(client->process, "NoNewPrivs") == 1 ||
           process_has_capability(client->process, CAP_SYS_ADMIN);
}

static bool is_within_quota(const struct daemon *daemon, uint32_t user) {
    const struct kernel *kernel = &daemon->kernel;
    if (user == 0 || policies_users(kernel) < daemon->processes_per_user)
        return true;
    static struct asc_lsm_process process;
    size_t count = 0;
    FOR_EACH_KEY (serial, kernel->processes)
        count += !bpf_map_lookup_elem(kernel->processes, &serial, &process) &&
                 process.image.user == user;
    return count < daemon->processes_per_user;
}

static bool add_placement(struct asc_lsm_image *to, uint32_t object, uint64_t start, uint64_t size,
                          uint64_t address) {
    if (to->placement_count == ASC_LSM_PLACEMENTS)
        return false;
    to->placements[to->placement_count++] = (struct asc_lsm_placement){
        .object = object % ASC_MAX_OBJECTS,
        .page = start / ASC_PAGE_SIZE % (1ull << 52),
        .size = (uint32_t)size,
        .address = (uint32_t)address,
    };
    return true;
}

/* Returns false if there is no room for all the code that the search for a caller may meet. */
static bool copy_placements(struct asc_lsm_image *to, const struct image *image) {
    bool all_fit = true;
    for (int with_sites = 1; with_sites >= 0; with_sites--)
        for (size_t i = 0; i < image->layout.placement_count; i++) {
            const struct asc_placement *from = &image->layout.placements[i];
            uint64_t start = from->mapping.start, end = from->mapping.end;
            if (from->object != ASC_NO_OBJECT && from->has_sites == with_sites)
                all_fit &= end - from->bias <= UINT32_MAX &&
                           add_placement(to, from->object, start, end - start, start - from->bias);
        }
    const struct asc_table *table = &image->sealed.table;
    for (uint32_t i = 0; i < table->header->frame_count; i++) {
        uint32_t object = table->frames[i].object;
        struct stat file;
        if (object < table->header->object_count &&
            table->objects[object].kind >= ASC_OBJECT_LATE &&
            (i == 0 || table->frames[i - 1].object != object) &&
            stat(sealed_path(&image->sealed, object), &file) == 0)
            all_fit &= add_placement(to, object, ASC_LSM_LATE_START(file.st_ino), UINT32_MAX,
                                     -table->objects[object].code_shift);
    }
    return all_fit || !(table->header->flags & ASC_FLAG_CALLERS);
}

/* The table itself must reach the kernel unchanged, so this returns a copy of its header. */
static struct asc_header left_by_landlock(const struct asc_table *table) {
    struct asc_header header = *table->header;
    if (header.landlocked)
        asc_leave_to_landlock(&header,
                              syscall(SYS_landlock_create_ruleset, NULL, 0, ASC_LANDLOCK_VERSION));
    return header;
}

static bool can_enforce(const struct daemon *daemon, const struct image *image) {
    const struct asc_table *table = &image->sealed.table;
    const struct asc_header left = left_by_landlock(table);
    bool needs_each_probe = left.move_count || left.inspected & ASC_FAMILY_CONNECT;
    /* The kernel knows neither a policy without sites nor the key that is being retired. */
    return !image->layout.fallback_cause && !image->sealed.store.is_rotating &&
           left.flags & ASC_FLAG_KERNEL && table->sealed_size <= ASC_LSM_MEMORY_SIZE / 4 &&
           (!needs_each_probe || kernel_sees_each_return(&daemon->kernel));
}

static void note_origin(struct asc_lsm_image *image, const struct client *client) {
    image->user = client->peer.uid;
    struct asc_collector collector = {0};
    log_find_service(&collector, client->process);
    memcpy(image->unit, collector.unit, sizeof image->unit);
}

/* Returns why the kernel can't take the program, or NULL. */
static const char *register_ticket(const struct daemon *daemon, const struct client *client,
                                   const struct asc_table *table, struct asc_lsm_image *image) {
    static struct asc_lsm_process record;
    const struct kernel *kernel = lsm_for(daemon, client->process, table);
    bool is_known = find_record(kernel, client->process, &record);
    /* A process that has rules in the kernel could get no tracer, and takes no more room. */
    if (kernel == &daemon->kernel && !record.binding_count &&
        !is_within_quota(daemon, client->peer.uid))
        return "its user has too many processes; raise --processes-per-user";
    if (kernel == &daemon->kernel && !is_known && !kernel_has_room(kernel))
        return "the kernel verifier has no room for another process; raise --capacity";

    SCOPED_FD lock = kernel_lock(kernel, LOCK_EX);
    int error = lock < 0 ? errno
                         : policies_add(kernel, table->seal,
                                        sizeof *table->seal + table->sealed_size, &image->policy);
    if (error == ENOSPC)
        return "the kernel verifier has no room for another policy";
    const struct asc_header left = left_by_landlock(table);
    image->inspected = left.inspected;
    image->standing = asc_key_standing(table->header);
    if (asc_has_deep_rules(&left) && !has_stand_in(kernel, &record, table))
        image->standing |= ASC_HAS_KERNEL_RULES;
    note_origin(image, client);
    if (!error &&
        (!policies_observe(kernel, table) ||
         bpf_map_update_elem(kernel->tickets, &client->request.ticket, image, BPF_NOEXIST)))
        error = errno;
    return error ? strerror(error) : NULL;
}

static enum asc_answer decide_admission(const struct daemon *daemon, const struct client *client,
                                        struct image *image, struct failure *failure) {
    if (!daemon->has_key || !has_our_root(daemon, client))
        return ASC_DECLINED;
    if (!may_be_confined(client)) {
        fail(failure, "ascd admits only a process with no_new_privs or CAP_SYS_ADMIN; "
                      "allow the prctl call");
        return ASC_REFUSED;
    }
    /* On FUSE or NFS, the user's own verifier may read what root can't. */
    if (!inspect_for_daemon(image, client->process, client->request.preamble, daemon->store.path,
                            store_check_tags, failure))
        return image->is_unreadable ? ASC_DECLINED : ASC_REFUSED;
    static struct asc_lsm_image placed;
    if (!can_enforce(daemon, image) || !copy_placements(&placed, image))
        return ASC_DECLINED;
    const char *obstacle = register_ticket(daemon, client, &image->sealed.table, &placed);
    if (obstacle)
        fprintf(stderr, "ascd: process %d is left to the tracer: %s\n", client->peer.pid, obstacle);
    return obstacle ? ASC_DECLINED : ASC_ADMITTED_TO_KERNEL;
}

static const struct sock_filter *add_filter(struct asc_reply *reply, struct image *image,
                                            const struct asc_request *request) {
    static struct asc_compiler compiler;
    const struct sock_filter *filter = NULL;
    image_leave_to_landlock(image);
    image_leave_to_kernel(image);
    if (image->layout.expects_libraries || asc_traces_signals(image_header(image)) ||
        image_header(image)->flags & ASC_FLAG_TRACER_BESIDE_KERNEL)
        return NULL;
    reply->context.standard_error = image->standard_error;
    asc_describe_code(&image->layout, image->program, &reply->context);
    /* The kernel sees the refusal and ascd logs it, so the handler only writes its line. */
    asc_grant_handler(&image->layout, request, NULL, 0);
    reply->filter_length = (uint32_t)asc_compile_filter(&compiler, &image->layout.policy, &filter);
    reply->answer = reply->filter_length ? ASC_ADMITTED : reply->answer;
    return filter;
}

/*
 * The program's user could as well read the pages with a debugger, and the key opens nothing else.
 */
static bool find_page_key(const struct daemon *daemon, struct client *client, struct image *image,
                          uint8_t key[ASC_KEY_SIZE], struct failure *failure) {
    close(client->process);
    client->process = process_open(client->request.pid);
    bool is_its_own =
        client->peer.uid == 0 || process_file_system_user(client->process) == client->peer.uid;
    if (!is_its_own || !has_our_root(daemon, client))
        return fail(failure, "ascd decrypts only for the asker's own processes, in its own root "
                             "directory and PID namespace; run the program as the key's owner");
    return inspect_for_daemon(image, client->process, client->request.preamble, daemon->store.path,
                              store_check_tags, failure) &&
           page_key_unbox(&daemon->store, &image->sealed, key, failure);
}

static void send_page_key(const struct daemon *daemon, struct client *client, struct image *image) {
    struct asc_reply reply = {.answer = ASC_PAGES_GRANTED};
    struct failure failure;
    if (!find_page_key(daemon, client, image, (uint8_t *)reply.message, &failure)) {
        reply.answer = ASC_REFUSED;
        memcpy(reply.message, failure.message, strlen(failure.message) + 1);
        tally(daemon, REFUSED);
    }
    send_reply(client->channel, &reply, NULL);
    explicit_bzero(&reply, sizeof reply);
}

void answer_client(const struct daemon *daemon, int channel, uint64_t ticket) {
    struct client client = {.channel = channel};
    static struct asc_reply reply;
    struct failure failure;
    struct image *image = image_new();
    if (!receive_request(&client, ticket))
        fail(&failure, "ascd can't make sense of this request; upgrade asc, or " REINSTALL);
    else if (!client.request.preamble)
        return send_status(daemon, channel);
    else if (client.request.context == ASC_WANTS_KEY)
        return send_page_key(daemon, &client, image);
    else
        reply.answer = decide_admission(daemon, &client, image, &failure);

    const struct sock_filter *filter = NULL;
    tally(daemon, reply.answer == ASC_REFUSED    ? REFUSED
                  : reply.answer == ASC_DECLINED ? DECLINED
                                                 : ADMITTED);
    if (reply.answer == ASC_REFUSED)
        memcpy(reply.message, failure.message, strlen(failure.message));
    else if (reply.answer == ASC_ADMITTED_TO_KERNEL)
        filter = add_filter(&reply, image, &client.request);
    /* The ticket lasts until the client hangs up. */
    if (send_reply(channel, &reply, filter) && reply.answer != ASC_REFUSED)
        (void)!read(channel, &ticket, 1);
}
