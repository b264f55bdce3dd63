/* The pool's own process. Each worker is a thread, which takes scans and trace buffers alike. */
#pragma once

#include "verify/sealed.h"

/* For a program without checks, whose runtime has spawned this process. */
int workers_main(void);
/* In a child of the tracer. `traces` is -1 if the program has none to share. */
_Noreturn void workers_serve(const struct sealed *sealed, int channel, int traces);
uint32_t workers_wanted(const struct asc_header *header);
