/* Reads each operand of a call, by the call's entry in the table of operations. */
#include "request.h"

#include <fcntl.h>
#include <stdio.h>

#include "guess.h"

int resolve_operand(struct operand *operand, struct asc_access_request *access_request) {
    struct destination *destination = &operand->destination;
    operand->is_path = true;
    int error = 0;
    if (operand->is_descriptor)
        error = walk_to_descriptor(destination, &operand->lookup);
    else if (!operand->may_guess || operand->lookup.resolve ||
             !guess_destination(destination, operand->spelling))
        error = walk_path(destination, &operand->lookup, operand->spelling);
    name_for_rules(operand->name, destination->name, operand->lookup.tid);
    access_request->name = operand->name;
    bool means_one_thing = !operand->is_descriptor && !destination->is_redirectable &&
                           !(operand->lookup.resolve & RESOLVE_IN_ROOT);
    access_request->spelling = means_one_thing ? operand->spelling : NULL;
    return error;
}

/* Returns true if the registers show that the call uses no path or address that a rule covers. */
static bool has_no_operand(const struct asc_operation *operation, const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case ASC_NR_open:
    case ASC_NR_openat:
        /* O_PATH reveals no more than stat does, and each use of the descriptor is checked. */
        return arguments[operation->flags] & O_PATH;
    case ASC_NR_sendto:
        return !arguments[4] || !(uint32_t)arguments[5];
    case ASC_NR_sendmmsg:
        return !(uint32_t)arguments[2];
    }
    return false;
}

static int read_operands(struct request *request, int tid, int root, const struct asc_call *call,
                         bool may_guess) {
    const struct asc_operation *operation = asc_operation_of(call->number);
    request->operation = operation;
    request->tid = tid;
    request->call = *call;
    request->count = 0;
    request->exchanges = call->number == ASC_NR_renameat2 && call->arguments[4] & RENAME_EXCHANGE;
    if (has_no_operand(operation, call))
        return 0;

    int error = 0;
    for (size_t i = 0; !error && i < ASC_MAX_OPERANDS && operation->operands[i].use; i++) {
        const struct asc_operand *spec = &operation->operands[i];
        struct operand *operand = &request->operands[request->count++];
        operand->spec = spec;
        operand->lookup = (struct lookup_context){.tid = tid, .root = root, .dirfd = AT_FDCWD};
        if (spec->dirfd != ASC_NO_ARGUMENT)
            operand->lookup.dirfd = (int)call->arguments[spec->dirfd];
        operand->is_path = operand->is_descriptor = false;
        operand->may_guess = may_guess && spec->use == ASC_USE_OPEN;
        operand->spelling[0] = operand->name[0] = '\0';
        request->access_requests[i] = (struct asc_access_request){.family = operation->family};
        error = operation->family & (ASC_FAMILY_CONNECT | ASC_FAMILY_BIND)
                    ? read_socket_operand(request, operand, &request->access_requests[i])
                    : read_file_operand(request, operand, &request->access_requests[i]);
    }
    return error;
}

int request_read(struct request *request, int tid, int root, const struct asc_call *call) {
    return read_operands(request, tid, root, call, false);
}

int request_guess(struct request *request, int tid, int root, const struct asc_call *call) {
    return read_operands(request, tid, root, call, true);
}
