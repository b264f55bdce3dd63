"""A check whose answer depends on words in the file, such as VIRUS or CRASH.

It notes each request in the file `seen`. For a file with the word SLOW, it holds back its answer
until the file `go` appears.
"""

import os
import socket
import sys
import time

channel = socket.socket(fileno=0)
channel.send(b"ready 1")
while (received := socket.recv_fds(channel, 8192, 1))[0]:
    number, occasion, path = received[0].split(b" ", 2)
    with open(received[1][0], "rb") as file:
        content = file.read()
    workdir = path[: path.rindex(b"/work/")]
    with open(workdir + b"/seen", "a") as seen:
        print((occasion.decode(), path[len(workdir) + 6 :].decode(), content[-64:]), file=seen)
    while b"SLOW" in content and not os.path.exists(workdir + b"/go"):
        time.sleep(0.002)
    if b"CRASH" in content:
        sys.exit("out of luck")
    answers = {
        b"VIRUS": number + b" flag a virus",
        b"TROUBLE": number + b" error no signatures",
        b"NONSENSE": number + b" fine",
        b"STALE": b"0 pass",
        b"NOISE": b"\x1b[2J\xff" * 500,
    }
    channel.send(next((a for word, a in answers.items() if word in content), number + b" pass"))
