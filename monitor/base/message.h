/* Messages on a SOCK_SEQPACKET socket, each with at most one descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A check's command finds its socket here, and perhaps a file that was opened for it. */
#define CHECK_CHANNEL_FD 0
#define CHECK_RESOURCE_FD 3
#define CHECK_GREETING "ready 1"
#define CHECK_ANSWER_SIZE 4096
#define CHECK_REQUEST_SIZE 8192

/* `file` may be -1. Never raises SIGPIPE. */
bool message_send(int channel, const void *bytes, size_t size, int file, int flags);
/* Returns the message's size, or zero once the peer has closed. `file` is -1 if none has come. */
ssize_t message_receive(int channel, void *bytes, size_t capacity, int *file);
