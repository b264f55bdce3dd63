/* Derives the settings from a program's checks, and loads the translator from the store. */
#include "settings.h"

#include <cpuid.h>
#include <fcntl.h>
#include <sodium.h>

#include "processor.h"
#include "shared/workers/workers.h"

#define MILLISECOND 1000000ull

static struct attachment_key settings_key = {.destroy = free};

struct epoch_settings *settings_of(const struct image *image) {
    return attachment_get(&image->attachments, &settings_key);
}

static struct epoch_settings *load(const struct sealed *sealed, const char *name,
                                   struct failure *failure) {
    struct stat status;
    SCOPED_FD file = store_open_file(&sealed->store, name, O_RDONLY, &status);
    if (file < 0) {
        fail(failure, "can't read %s/%s: %m; " RESEAL, sealed->store.path, name);
        return NULL;
    }
    struct epoch_settings *settings = allocate(sizeof *settings + (size_t)status.st_size);
    settings->translator_size = (size_t)status.st_size;
    if (read_exactly(file, settings->translator, settings->translator_size, 0) &&
        settings->parameters.version == PROTOCOL_VERSION)
        return settings;
    free(settings);
    fail(failure, "%s/%s is of another version of asc; " RESEAL, sealed->store.path, name);
    return NULL;
}

static void add_check(struct epoch_settings *settings, const struct asc_table *table,
                      uint32_t index) {
    const struct asc_check *check = &table->checks[index];
    struct start_parameters *parameters = &settings->parameters;
    uint64_t timeout = check->timeout * 1000 * MILLISECOND;
    settings->timeout = timeout > settings->timeout ? timeout : settings->timeout;
    settings->epoch_length = check->epoch * MILLISECOND;
    if (check->occasions & ASC_WHEN_BRANCH) {
        parameters->taint = settings->speculates ? TAINT_LOGGED : TAINT_INLINE;
        parameters->always_logs = *asc_next_string(table->strings + check->command);
        settings->taint_check = index;
    } else {
        struct hint *hint = &parameters->hints[parameters->hint_count++];
        *hint = (struct hint){.value = check->hint, .check = index};
        memcpy(hint->weights, check->key, sizeof hint->weights);
    }
}

static bool has_xsave(void) {
    unsigned unused, features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    return features & bit_OSXSAVE;
}

bool settings_prepare(const struct admission_context *context, struct failure *failure) {
    struct image *image = context->image;
    struct epoch_settings *settings = NULL;
    const struct asc_table *table = &image->sealed.table;
    for (uint32_t i = 0; i < table->header->check_count; i++) {
        const struct asc_check *check = &table->checks[i];
        if (asc_scans_files(check))
            continue;
        if (!has_xsave())
            return fail(failure,
                        "the check at %s replays the program, which takes a processor with XSAVE; "
                        "use a copy without it",
                        table->strings + check->source);
        if (!settings) {
            settings = load(&image->sealed, table->strings + check->command, failure);
            if (!settings)
                return false;
            attachment_set(&image->attachments, &settings_key, settings);
            settings->parameters.processor = processor_traits();
            settings->first_check = i;
            settings->workers = workers_wanted(table->header);
            settings->speculates = table->header->flags & ASC_FLAG_SPECULATES;
            settings->audits = table->header->flags & ASC_FLAG_AUDIT;
        }
        add_check(settings, table, i);
    }
    return true;
}

bool settings_is_secret(const struct image *image, uint64_t index,
                        const uint8_t candidate[SECRET_SIZE]) {
    const struct asc_table *table = &image->sealed.table;
    const struct asc_check *check = &table->checks[index % table->header->check_count];
    uint8_t digest[sizeof check->digest];
    crypto_generichash(digest, sizeof digest, candidate, SECRET_SIZE, check->key,
                       sizeof check->key);
    return asc_equal(digest, check->digest, sizeof digest);
}
