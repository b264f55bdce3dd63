/* What the rules keep for each image. */
#pragma once

#include "argument_buffer.h"
#include "tracer/feature.h"

/* Keeps the root directory of a program that has rules on paths. */
bool image_root_open(const struct admission_context *context, struct failure *failure);
/* Returns a descriptor of the directory that was the image's root at its admission, or -1. */
int image_root(const struct image *image);

/* The first returns NULL until the second has been called. */
struct argument_buffer *argument_buffer_of(const struct image *image);
void argument_buffer_attach(struct image *image);
