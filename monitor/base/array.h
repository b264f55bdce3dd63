/*
 * A growing array of any type:
 *
 *     ARRAY(int) descriptors = {0};
 *     ARRAY_APPEND(&descriptors, fd);
 *     FOR_EACH_IN_ARRAY (each, &descriptors)
 *         close(*each);
 *     ARRAY_FREE(&descriptors);
 *
 * An array that is all zeros is empty. Growth moves the items, so keep no pointer to one across it.
 * The macros evaluate `array` more than once. If memory runs out, the process exits.
 */
#pragma once

#include <stdlib.h>

/* These are for a named structure that is an array, or that has other fields too. */
#define ARRAY_FIELDS(type)                                                                         \
    type *items;                                                                                   \
    size_t count, capacity

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        ARRAY_FIELDS(type);                                                                        \
    }

/* Returns `items`, moved if necessary, with room for `wanted` items of `size` bytes. */
void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size);

/* Makes room for `wanted` items in all, and leaves the count as it is. */
#define ARRAY_RESERVE(array, wanted)                                                               \
    ((array)->items =                                                                              \
         array_grow((array)->items, &(array)->capacity, wanted, sizeof *(array)->items))

/* The value may be a compound literal. */
#define ARRAY_APPEND(array, ...)                                                                   \
    do {                                                                                           \
        __typeof__(*(array)->items) appended_ = (__VA_ARGS__);                                     \
        ARRAY_RESERVE(array, (array)->count + 1);                                                  \
        (array)->items[(array)->count++] = appended_;                                              \
    } while (0)

/* The last item takes the place of the removed one. */
#define ARRAY_REMOVE(array, index)                                                                 \
    do {                                                                                           \
        size_t removed_ = (index);                                                                 \
        (array)->items[removed_] = (array)->items[--(array)->count];                               \
    } while (0)

/* The array is empty afterwards, and can be used again. */
#define ARRAY_FREE(array)                                                                          \
    do {                                                                                           \
        free((array)->items);                                                                      \
        (array)->items = NULL;                                                                     \
        (array)->count = (array)->capacity = 0;                                                    \
    } while (0)

/* Declares `item` as a pointer to each item in turn. */
#define FOR_EACH_IN_ARRAY(item, array)                                                             \
    for (__typeof__(*(array)->items) *item = (array)->items;                                       \
         item && item < (array)->items + (array)->count; item++)
