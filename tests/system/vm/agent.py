"""Runs in the virtual machine, and executes each script that the host sends over a serial port."""

import base64
import json
import os
import subprocess
import tempfile
import tty
import zlib

ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin",
    "HOME": "/root",
    "DEBIAN_FRONTEND": "noninteractive",
}


def encode(message):
    """Returns one line. It is compressed because each byte costs the guest an emulated access."""
    return base64.b64encode(zlib.compress(json.dumps(message).encode(), 1)) + b"\n"


def decode(line):
    return json.loads(zlib.decompress(base64.b64decode(line)))


def execute(script):
    # With pipes, this would also wait for whatever the script leaves running.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        status = subprocess.call(["bash", "-ec", script], cwd="/root", env=ENVIRONMENT, **streams)
        texts = []
        for stream in (out, err):
            stream.seek(0)
            texts.append(stream.read().decode(errors="backslashreplace"))
    return [status, *texts]


def serve(device):
    port = os.open(device, os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    with open(port, "rb") as requests, open(port, "wb", closefd=False) as answers:
        answer = "ready"
        while True:
            answers.write(encode(answer))
            answers.flush()
            answer = execute(decode(requests.readline()))


if __name__ == "__main__":
    serve("/dev/ttyS1")
