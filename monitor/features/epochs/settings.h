/* The settings of epoch replay, which all processes of one image share. */
#pragma once

#include "shared/capture/loader.h"
#include "shared/translation/protocol.h"
#include "tracer/feature.h"

struct epoch_settings {
    uint64_t epoch_length, timeout; /* Both are in nanoseconds. */
    uint32_t workers;
    uint32_t first_check, taint_check; /* Both are indexes of the table's checks. */
    bool speculates, audits;

    /* These are known once the first process has started. */
    uint64_t site; /* Injected calls use this site in the runtime. */
    struct range loader;
    struct range vdso_stubs;

    size_t translator_size;
    /* The translator's image starts with its parameters. */
    union {
        struct start_parameters parameters;
        char translator[0];
    };
};

/* Attaches settings to the image, if one of its checks needs epochs to be replayed. */
bool settings_prepare(const struct admission_context *context, struct failure *failure);
/* Returns NULL for an image whose epochs are not replayed. */
struct epoch_settings *settings_of(const struct image *image);

/* Returns whether the bytes have the digest of that check's secret. */
bool settings_is_secret(const struct image *image, uint64_t check,
                        const uint8_t candidate[SECRET_SIZE]);
