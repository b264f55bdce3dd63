/* Keeps the kernel's copy of the store's key current. A store has no key until its first install.
 */
#pragma once

#include "daemon.h"

/*
 * Returns a descriptor that becomes readable when the key may have changed. Without one, ascd
 * notices a change at its next client, or within seconds.
 */
int key_watch(const struct daemon *daemon);
/* If the store has another key file by now, this loads it, and has each LSM guard it. */
void key_follow(struct daemon *daemon, int watch);
