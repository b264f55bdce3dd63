#include "request.h"

#include <fcntl.h>
#include <stdio.h>

int walk_subject(struct subject *subject, struct asc_deed *deed) {
    struct destination *destination = &subject->destination;
    subject->is_path = true;
    int error = subject->is_descriptor
                    ? walk_to_descriptor(destination, &subject->viewpoint)
                    : walk_path(destination, &subject->viewpoint, subject->spelling);
    name_for_rules(subject->name, destination->name, subject->viewpoint.tid);
    deed->name = subject->name;
    bool means_one_thing = !subject->is_descriptor && !destination->is_redirectable &&
                           !(subject->viewpoint.resolve & RESOLVE_IN_ROOT);
    deed->spelling = means_one_thing ? subject->spelling : NULL;
    return error;
}

/* These need no look at memory, or none of the rules. */
static bool has_no_subject(const struct asc_operation *operation, const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case ASC_NR_open:
    case ASC_NR_openat:
        /* It gives no more than stat does. Whatever is done through it is checked. */
        return arguments[operation->flags] & O_PATH;
    case ASC_NR_sendto:
        return !arguments[4] || !(uint32_t)arguments[5];
    case ASC_NR_sendmmsg:
        return !(uint32_t)arguments[2];
    }
    return false;
}

int request_read(struct request *request, int tid, int root, const struct asc_call *call) {
    const struct asc_operation *operation = request->operation = asc_operation_of(call->number);
    request->tid = tid;
    request->call = *call;
    request->count = 0;
    request->exchanges = call->number == ASC_NR_renameat2 && call->arguments[4] & RENAME_EXCHANGE;
    if (has_no_subject(operation, call))
        return 0;

    int error = 0;
    for (size_t i = 0; !error && i < ASC_MAX_OPERANDS && operation->operands[i].use; i++) {
        const struct asc_operand *operand = &operation->operands[i];
        struct subject *subject = &request->subjects[request->count++];
        subject->operand = operand;
        subject->viewpoint = (struct viewpoint){.tid = tid, .root = root, .folder = AT_FDCWD};
        if (operand->folder != ASC_NO_ARGUMENT)
            subject->viewpoint.folder = (int)call->arguments[operand->folder];
        subject->is_path = subject->is_descriptor = false;
        subject->spelling[0] = subject->name[0] = '\0';
        request->deeds[i] = (struct asc_deed){.family = operation->family};
        error = operation->family & (ASC_FAMILY_CONNECT | ASC_FAMILY_BIND)
                    ? read_socket_operand(request, subject, &request->deeds[i])
                    : read_file_operand(request, subject, &request->deeds[i]);
    }
    return error;
}
