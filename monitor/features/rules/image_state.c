/* Attaches the root directory and the argument buffer to an image. */
#include "image_state.h"

#include <fcntl.h>

static void destroy_root(void *root) {
    close_descriptor(root);
    free(root);
}

static void destroy_argument_buffer(void *buffer) {
    argument_buffer_free(buffer);
}

static struct attachment_key root_key = {.destroy = destroy_root};
static struct attachment_key argument_buffer_key = {.destroy = destroy_argument_buffer};

bool image_root_open(const struct admission_context *context, struct failure *failure) {
    if (!image_header(context->image)->inspected)
        return true;
    int *root = attachment_ensure(&context->image->attachments, &root_key, sizeof *root);
    *root = openat(context->process, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return *root >= 0 ||
           fail(failure,
                "can't open the program's root directory through /proc: %m; run `asc doctor`");
}

int image_root(const struct image *image) {
    const int *root = attachment_get(&image->attachments, &root_key);
    return root ? *root : -1;
}

struct argument_buffer *argument_buffer_of(const struct image *image) {
    return attachment_get(&image->attachments, &argument_buffer_key);
}

void argument_buffer_attach(struct image *image) {
    attachment_ensure(&image->attachments, &argument_buffer_key, sizeof(struct argument_buffer));
}
