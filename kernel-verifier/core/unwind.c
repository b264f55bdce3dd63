/* Looks up a table's unwind records, and follows them from one stack frame to the next. */
#include "unwind.h"

#include "bpf_compat.h"

struct bisection {
    const struct asc_frame *frames;
    uint64_t object, address, low, high;
    const struct asc_frame *found;
};

static long halve(uint32_t step, struct bisection *search) {
    (void)step;
    if (search->low >= search->high)
        return ASC_DONE;
    uint64_t middle = (search->low + search->high) / 2, object = search->object;
    const struct asc_frame *frame = ASC_AT(&search->frames[middle]);
    if (frame->object < object || (frame->object == object && frame->last < search->address))
        search->low = middle + 1;
    else if (frame->object > object || frame->first > search->address)
        search->high = middle;
    else
        search->found = &search->frames[middle];
    return search->found ? ASC_DONE : ASC_NEXT;
}

const struct asc_frame *asc_frame_at(const struct asc_table *table, uint32_t object,
                                     uint64_t address) {
    struct bisection search = {
        table->frames, object, address, 0, ASC_AT(table->header)->frame_count, NULL};
    ASC_REPEAT(33, halve, search, search);
    return search.found;
}

bool asc_unwind(struct asc_cursor *cursor, const struct asc_frame *frame, asc_read_word *read,
                void *context) {
    frame = ASC_AT(frame);
    uint64_t base = frame->uses_frame_pointer ? cursor->frame_pointer : cursor->stack_pointer;
    uint64_t top = cursor->stack_pointer = base + (uint64_t)frame->size;
    return read(context, top - sizeof top, &cursor->address) &&
           (!frame->saved_frame_pointer ||
            read(context, top + (uint64_t)frame->saved_frame_pointer, &cursor->frame_pointer));
}
