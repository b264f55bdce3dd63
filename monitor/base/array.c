/* Grows the storage of an ARRAY. */
#include "array.h"

#include "common.h"

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    if (wanted <= *capacity)
        return items;
    /* Doubling keeps the cost of a long series of appends linear. */
    *capacity = wanted > 2 * *capacity ? wanted : 2 * *capacity;
    return resize(items, *capacity, size);
}
