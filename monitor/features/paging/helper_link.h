/* The tracer's end of the socket to a decryption helper. */
#pragma once

#include "base/common.h"

struct link {
    size_t references;
    int channel;
    bool is_paging, has_told_user;
    struct failure last_words; /* empty while it works */
    struct link *next;
};

/* These two return a link that nothing refers to yet. */
struct link *link_through(int channel);
struct link *link_to_new_decryption_helper(int process, const struct asc_page_request *request,
                                           struct failure *failure);
struct link *link_share(struct link *link);
/* A pager ends with the last reference. */
void link_release(struct link *link);

/* Returns once the pager hears of the space's faults. */
bool link_offer(struct link *link, uint64_t space, int faults, struct failure *failure);
void link_withdraw(struct link *link, uint64_t space);

/* From here on, SIGIO announces the pager's failure. */
void link_expect_events(struct link *link);
bool links_expect_events(void);
bool links_have_broken(void);
