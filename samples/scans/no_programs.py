#!/usr/bin/python3
"""A check that flags executables."""

import os
import socket

channel = socket.socket(fileno=0)
channel.send(b"ready 1")
while True:
    request, files, _, _ = socket.recv_fds(channel, 8192, 1)
    if not request:
        break
    number, occasion, path = request.split(b" ", 2)
    is_program = os.read(files[0], 4).startswith((b"\x7fELF", b"MZ", b"#!"))
    os.close(files[0])
    channel.send(number + (b" flag it is a program" if is_program else b" pass"))
