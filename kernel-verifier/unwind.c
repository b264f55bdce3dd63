#include "unwind.h"

const struct asc_frame *asc_frame_at(const struct asc_table *table, uint32_t object,
                                     uint64_t address) {
    for (uint32_t low = 0, high = table->header->frame_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const struct asc_frame *frame = &table->frames[middle];
        if (frame->object < object || (frame->object == object && frame->last < address))
            low = middle + 1;
        else if (frame->object > object || frame->first > address)
            high = middle;
        else
            return frame;
    }
    return NULL;
}

bool asc_unwind(struct asc_cursor *cursor, const struct asc_frame *frame, asc_read_word *read,
                void *context) {
    uint64_t base = frame->uses_frame_pointer ? cursor->frame_pointer : cursor->stack_pointer;
    uint64_t top = cursor->stack_pointer = base + (uint64_t)frame->size;
    return read(context, top - sizeof top, &cursor->address) &&
           (!frame->saved_frame_pointer ||
            read(context, top + (uint64_t)frame->saved_frame_pointer, &cursor->frame_pointer));
}
