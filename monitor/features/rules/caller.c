/* Unwinds a task's stack through the libraries, up to the program's own code. */
#include "caller.h"

#include "pending_call.h"
#include "tracer/late_libraries.h"
#include "tracer/tracee.h"

/*
 * This caches one page of the stack, since neighbouring frames mostly share a page and each read is
 * a system call.
 */
struct stack {
    int tid;
    uint64_t start;
    size_t size;
    char bytes[ASC_PAGE_SIZE];
};

static bool read_word(void *context, uint64_t address, uint64_t *word) {
    struct stack *stack = context;
    if (stack->size < sizeof *word || address - stack->start > stack->size - sizeof *word) {
        stack->start = address;
        stack->size = ASC_PAGE_SIZE - address % ASC_PAGE_SIZE;
        if (stack->size < sizeof *word ||
            !tracee_read_memory(stack->tid, address, stack->bytes, stack->size))
            return false;
    }
    memcpy(word, stack->bytes + (address - stack->start), sizeof *word);
    return true;
}

static const struct asc_placement *placement_at(struct task *task, uint64_t address) {
    if (!asc_placement_at(&task->image->layout, address)) {
        SCOPED_FD process = process_open(task->tid);
        inspect_site(task->image, process, address);
    }
    return asc_placement_at(&task->image->layout, address);
}

uint64_t caller_of(struct task *task) {
    const struct asc_table *table = &task->image->sealed.table;
    struct asc_cursor cursor;
    if (!task->image->admitted || !(table->header->flags & ASC_FLAG_CALLERS) ||
        !tracee_read_cursor(task->tid, &cursor))
        return ASC_UNKNOWN_CALLER;

    static struct stack stack;
    stack.tid = task->tid;
    stack.size = 0;
    for (unsigned depth = 0; depth < ASC_MAX_FRAMES; depth++) {
        const struct asc_placement *placement = placement_at(task, cursor.address);
        if (!placement)
            break;
        uint64_t address = cursor.address - placement->bias;
        const struct asc_frame *frame = asc_frame_at(table, placement->object, address);
        if (!frame && placement->object == 0)
            return address;
        if (!frame || !asc_unwind(&cursor, frame, read_word, &stack))
            break;
    }
    return pending_call_of(task)->spawn_caller;
}
