/* The process that decrypts a program's pages. It stays to keep them locked, or as their pager. */
#pragma once

#include "base/common.h"

/* For one that the runtime has spawned. */
int decryption_helper_main(void);

/*
 * Answers on ASC_CHANNEL_FD, for the process at ASC_PROCESS_FD, which must pass the inspection
 * that admission repeats. Returns an exit status once the program has no more use for it.
 */
int decryption_helper_serve(const struct asc_page_request *request);
