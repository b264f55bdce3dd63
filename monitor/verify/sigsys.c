#include "sigsys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#include "core/abi_x86_64.h"
#include "log.h"

static void describe_code(const struct image *image, struct asc_context *context) {
    size_t used = strnlen(image->program, sizeof context->paths / 2), count = 0;
    memcpy(context->paths, image->program, used++);
    /* Where not everything fits, code with sites is the likelier place of a refusal. */
    for (int with_sites = 1; with_sites >= 0; with_sites--)
        for (size_t i = 0; i < image->placement_count && count < ASC_COUNT(context->code); i++) {
            const struct placement *placement = &image->placements[i];
            bool is_program = strcmp(placement->mapping.path, image->program) == 0;
            size_t size = is_program ? 0 : strlen(placement->mapping.path) + 1;
            if ((placement->has_sites || is_program) != with_sites ||
                used + size > sizeof context->paths)
                continue;
            context->code[count].start = placement->mapping.start;
            context->code[count].end = placement->mapping.end;
            context->code[count].bias = placement->bias;
            context->code[count++].path = is_program ? 0 : used;
            memcpy(context->paths + used, placement->mapping.path, size);
            used += size;
        }
}

/* The last ones: to reap the keeper, to open the log, and to make its folders. */
#define GRANTS_FOR_VERIFIER 3

/* An attacker can reach this site too, so each call is pinned as far as registers allow. */
static void grant_calls(struct image *image, const struct asc_request *request, size_t left_out) {
    static struct asc_rule open_log[3], make_folders[ASC_LOG_FOLDERS], reap_keeper[2];
    reap_keeper[0] = (struct asc_rule){(uint64_t)getppid(), 0, 32};
    reap_keeper[1] = (struct asc_rule){__WCLONE, 2, 32};
    static const struct asc_rule wall_clock[] = {{CLOCK_REALTIME, 0, 32}};
    open_log[0] = (struct asc_rule){request->context + offsetof(struct asc_context, log), 0, 64};
    open_log[1] = (struct asc_rule){ASC_LOG_FLAGS, 1, 32};
    open_log[2] = (struct asc_rule){ASC_LOG_MODE, 2, 32};
    uint64_t folders = request->context + offsetof(struct asc_context, missing_folders);
    for (size_t i = 0; i < ASC_LOG_FOLDERS; i++)
        make_folders[i] = (struct asc_rule){folders + i * ASC_LOG_PATH_SIZE, 0, 64};

    uint64_t site = request->reporter_site;
    const struct asc_grant grants[] = {
        {site, NULL, 0, ASC_NR_write, true},
        {site, NULL, 0, ASC_NR_fstat, true},
        {site, NULL, 0, ASC_NR_getpid, true},
        {site, wall_clock, ASC_COUNT(wall_clock), ASC_NR_clock_gettime, true},
        {site, reap_keeper, ASC_COUNT(reap_keeper), ASC_NR_wait4, true},
        {site, open_log, ASC_COUNT(open_log), ASC_NR_open, true},
        {site, make_folders, ASC_COUNT(make_folders), ASC_NR_mkdir, true},
    };
    image_grant(image, grants, ASC_COUNT(grants) - left_out);
}

void reporter_prepare(struct image *image, const struct asc_request *request,
                      struct asc_context *context) {
    context->standard_error = image->standard_error;
    log_prepare(&image->sealed.store, context);
    describe_code(image, context);
    grant_calls(image, request, !context->missing_folders[0][0]);
}

void reporter_prepare_without_log(struct image *image, const struct asc_request *request,
                                  struct asc_context *context) {
    context->standard_error = image->standard_error;
    describe_code(image, context);
    grant_calls(image, request, GRANTS_FOR_VERIFIER);
}
