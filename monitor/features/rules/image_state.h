/* The rules keep a root directory and an argument buffer for each image. */
#pragma once

#include "argument_buffer.h"
#include "tracer/feature.h"

/* Opens the program's root directory, if the program has rules on paths. */
bool image_root_open(const struct admission_context *context, struct failure *failure);
/* Returns a descriptor of the directory that was the image's root at its admission, or -1. */
int image_root(const struct image *image);

/* Returns NULL until argument_buffer_attach has been called for the image. */
struct argument_buffer *argument_buffer_of(const struct image *image);
/* Gives the image an argument buffer that has yet to be set up, unless it has one. */
void argument_buffer_attach(struct image *image);
