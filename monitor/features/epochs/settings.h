/* What all the processes of one image need to have their epochs replayed. */
#pragma once

#include "shared/capture/loader.h"
#include "shared/translation/protocol.h"
#include "tracer/feature.h"

struct replay {
    uint64_t epoch_length, patience; /* in nanoseconds */
    uint32_t workers;
    uint32_t first_check, taint_check; /* indexes in the table */
    bool speculates, audits;

    /* Once the first process has begun. */
    uint64_t site; /* in the runtime, for the calls that we have it make */
    struct range loader, clock_calls;

    size_t translator_size;
    union {
        struct start_parameters parameters;
        char translator[0];
    };
};

/* Attaches settings to the image, if one of its checks needs epochs to be replayed. */
bool settings_prepare(const struct admission_context *context, struct failure *failure);
/* Returns NULL for any other image. */
struct replay *settings_of(const struct image *image);

bool replay_is_secret(const struct image *image, uint64_t check, const uint8_t window[SECRET_SIZE]);
