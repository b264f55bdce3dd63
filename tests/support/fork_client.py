"""fork_client.py SOCKET ARGUMENT...: has the fork server run `asc`, and ends as that does."""

import json
import os
import socket
import sys

request = {"arguments": sys.argv[2:], "directory": os.getcwd(), "environment": dict(os.environ)}
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
    server.connect(sys.argv[1])
    socket.send_fds(server, [json.dumps(request).encode()], [0, 1, 2])
    status = int(server.recv(16))

if status < 0:
    import signal

    if status != -signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
sys.exit(status)
