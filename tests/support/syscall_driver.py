"""Has a program make any system call, with or without rules."""

import errno
import os
import shutil
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

from policygen.syscalls.table import NUMBERS

CWD = -100
EMPTY_PATH, FOLLOW, NOFOLLOW = 0x1000, 0x400, 0x100


class Message(bytes):
    """A struct msghdr, or two of struct mmsghdr, for this address."""


def inet(host, port):
    if ":" in host:
        packed = socket.inet_pton(socket.AF_INET6, host)
        return struct.pack("<H", socket.AF_INET6) + struct.pack(">HI16sI", port, 0, packed, 0)
    return struct.pack("<H", socket.AF_INET) + struct.pack(">H4s8x", port, socket.inet_aton(host))


def unix(path):
    return struct.pack("<H", socket.AF_UNIX) + os.fsencode(path)


def _word(argument):
    if isinstance(argument, int):
        return str(argument)
    if isinstance(argument, list):
        return "v" + b"".join(os.fsencode(item) + b"\0" for item in argument).hex()
    return ("m" if isinstance(argument, Message) else "b") + os.fsencode(argument).hex()


class SyscallDriver:
    """`driver.open(path, flags)` returns the result, or the name of its errno."""

    def __init__(self, process):
        self.process = process

    def send(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        answer = self.process.stdout.readline().strip()
        if not answer.lstrip("-").isdigit():
            return answer or "ended"
        return int(answer) if int(answer) >= 0 else errno.errorcode[-int(answer)]

    def __getattr__(self, name):
        return lambda *arguments: self.send(" ".join(map(_word, (NUMBERS[name], *arguments))))

    def target(self, fd):
        return os.readlink(f"/proc/{self.process.pid}/fd/{fd}")

    def opens(self, path, flags=os.O_RDONLY, directory=CWD):
        result = self.openat(directory, path, flags, 0o644)
        return "ok" if isinstance(result, int) and self.close(result) == 0 else result

    def reaches(self, address, call="connect", kind=socket.SOCK_STREAM):
        fd = self.socket(struct.unpack_from("<H", address)[0], kind, 0)
        return getattr(self, call)(fd, address, len(address))


class Harness:
    """Hardens tests/programs/syscall_driver.c, and runs it with or without its rules."""

    def __init__(self, lab, original):
        self.lab, self.original = lab, original

    def harden(self, meta, **options):
        self.hardened = self.lab.harden(self.original, meta, **options)
        return self

    def fresh(self, name, files):
        """`files` maps names to text, to None for a directory, or to a Path for a symlink."""
        shutil.rmtree(self.lab / name, ignore_errors=True)
        for relative, content in files.items():
            path = self.lab / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.mkdir(exist_ok=True) if content is None else path.write_text(content)
        return self.lab / name

    @contextmanager
    def run(self, hardened=True, threads=False, **options):
        options.setdefault("stderr", subprocess.DEVNULL)
        with self.lab.start(self.hardened if hardened else self.original, **options) as process:
            driver = SyscallDriver(process)
            if threads:
                driver.send("thread")
            try:
                yield driver
            finally:
                process.kill()


def snapshot(directory):
    def describe(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        attributes = os.listxattr(path, follow_symlinks=False)
        is_old = status.st_mtime < 10**6
        return status.st_mode, status.st_uid, status.st_nlink, content, attributes, is_old

    paths = (
        Path(at, n) for at, directories, files in os.walk(directory) for n in (*directories, *files)
    )
    return {str(path.relative_to(directory)): describe(path) for path in paths}
