/* Equips runtime/support/sigsys.c, which explains refusals for a program that has no tracer. */
#pragma once

#include "image.h"

void reporter_prepare(struct image *image, const struct asc_request *request,
                      struct asc_context *context);
/* Under ascd, the kernel sees the refusal and the reporter only writes its line. */
void reporter_prepare_without_log(struct image *image, const struct asc_request *request,
                                  struct asc_context *context);
