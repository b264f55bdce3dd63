/* Equips runtime/reporter.c, which explains refusals for a program that has no tracer. */
#pragma once

#include "image.h"

void reporter_prepare(struct image *image, const struct asc_request *request,
                      struct asc_context *context);
