/*
 * The decryption helper is the process that decrypts a program's pages. It then stays, to keep them
 * locked in memory or to be their pager.
 */
#pragma once

#include "base/common.h"

/* The main function of a helper that the runtime has spawned. */
int decryption_helper_main(void);

/*
 * Serves the process at ASC_PROCESS_FD, and answers on ASC_CHANNEL_FD. The process must pass the
 * same inspection as at admission. Returns an exit status once the program no longer needs its
 * pages.
 */
int decryption_helper_serve(const struct asc_page_request *request);
