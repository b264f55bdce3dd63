/* Turns the memory that a system call has filled into STEP_RECEIVE steps. */
#include "inputs.h"

#include <linux/keyctl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/descriptors.h"
#include "core/abi_x86_64.h"
#include "shared/capture/outputs.h"
#include "tracer/tracee.h"

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t in_pages(uint64_t size) {
    return (size + ASC_PAGE_SIZE - 1) / ASC_PAGE_SIZE * ASC_PAGE_SIZE;
}

static bool is_the_loaders(const struct epoch_state *epoch_state, const struct asc_call *call) {
    return is_in(epoch_state->settings->loader, call->site - 1);
}

static void receive(struct epoch_state *epoch_state, uint64_t address, uint64_t size,
                    bool is_input) {
    struct step step = {
        .kind = STEP_RECEIVE,
        .is_input = is_input && !is_the_loaders(epoch_state, &epoch_state->captured.call),
        .byte_count = epoch_state->is_replayed ? (uint32_t)size : 0,
        .address = address,
        .size = size,
    };
    if (address && size)
        script_add_memory(&epoch_state->script, step, epoch_state->task->tid);
}

static void note_outputs(struct epoch_state *epoch_state, int64_t result) {
    const struct captured_call *captured = &epoch_state->captured;
    int tid = epoch_state->task->tid;
    uint64_t left = 0;
    FOR_EACH_IN_ARRAY (output, &captured->outputs) {
        size_t size = output_size(output, tid, result, &left);
        receive(epoch_state, output->address, size, output->is_stream);
        /* Some calls write even when they fail. */
        if (!size && epoch_state->is_replayed && output->amount == WHOLE_BUFFER && output->capacity)
            script_add_memory(&epoch_state->script,
                              (struct step){.kind = STEP_RECEIVE,
                                            .byte_count = (uint32_t)output->capacity,
                                            .address = output->address},
                              tid);
    }
}

static void receive_scattered(struct epoch_state *epoch_state, uint64_t list, uint64_t count,
                              uint64_t size) {
    struct iovec part;
    for (; size && count-- && tracee_read_memory(epoch_state->task->tid, list, &part, sizeof part);
         list += sizeof part, size -= smaller(size, part.iov_len))
        receive(epoch_state, (uint64_t)part.iov_base, smaller(size, part.iov_len), true);
}

static void receive_messages(struct epoch_state *epoch_state, uint64_t list, uint64_t count) {
    struct mmsghdr message;
    for (; count-- && tracee_read_memory(epoch_state->task->tid, list, &message, sizeof message);
         list += sizeof message)
        receive_scattered(epoch_state, (uint64_t)message.msg_hdr.msg_iov,
                          message.msg_hdr.msg_iovlen, message.msg_len);
}

static void note_untyped(struct epoch_state *epoch_state, uint64_t result) {
    const uint64_t *arguments = epoch_state->captured.call.arguments;
    mode_t access;
    switch (epoch_state->captured.call.number) {
    /* These three have no output types, because a replay in tandem really makes them. */
    case ASC_NR_rt_sigaction:
        return receive(epoch_state, arguments[2], 4 * sizeof(uint64_t), false);
    case ASC_NR_rt_sigprocmask:
        return receive(epoch_state, arguments[2], sizeof(uint64_t), false);
    case ASC_NR_sigaltstack:
        return receive(epoch_state, arguments[1], sizeof(stack_t), false);
    case ASC_NR_recvmmsg:
        return receive_messages(epoch_state, arguments[1], result);
    case ASC_NR_msgrcv:
        return receive(epoch_state, arguments[1], sizeof(long) + result, true);
    case ASC_NR_mq_timedreceive:
        return receive(epoch_state, arguments[1], result, true);
    case ASC_NR_keyctl:
        if ((int)arguments[0] == KEYCTL_READ)
            receive(epoch_state, arguments[2], smaller(result, arguments[3]), true);
        return;
    case ASC_NR_vmsplice:
        if (descriptor_access(epoch_state->task->tid, (int)arguments[0], &access) &&
            access & S_IWUSR)
            return;
        __attribute__((fallthrough));
    case ASC_NR_process_vm_readv:
        return receive_scattered(epoch_state, arguments[1], arguments[2], result);
    default:
        return;
    }
}

void note_received(struct epoch_state *epoch_state, int64_t result) {
    note_outputs(epoch_state, result);
    if (result >= 0)
        note_untyped(epoch_state, (uint64_t)result);
}

uint64_t size_of_mapped_input(const struct epoch_state *epoch_state, const struct asc_call *call) {
    const uint64_t *arguments = call->arguments;
    struct file_status file;
    if (call->number != ASC_NR_mmap || arguments[3] & MAP_ANONYMOUS ||
        is_the_loaders(epoch_state, call) ||
        !descriptor_file_status(epoch_state->task->tid, (int)arguments[4], &file) ||
        file.size <= arguments[5])
        return 0;
    return in_pages(smaller(file.size - arguments[5], arguments[1]));
}

void note_mapped(struct epoch_state *epoch_state, uint64_t address) {
    const struct asc_call *call = &epoch_state->captured.call;
    uint64_t size = in_pages(call->arguments[1]), new_size = in_pages(call->arguments[2]);
    if (call->number == ASC_NR_mmap) {
        receive(epoch_state, address, size, false);
        return receive(epoch_state, address, size_of_mapped_input(epoch_state, call), true);
    }
    SCOPED(mappings_free) struct mappings mappings;
    mappings_read_all(&mappings, epoch_state->task->tid);
    const struct asc_mapping *mapping = mapping_at(&mappings, address);
    if (mapping && mapping->inode && new_size > size)
        receive(epoch_state, address + size, new_size - size, true);
}
