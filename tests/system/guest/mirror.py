"""Copies of files, to be recreated at the same paths on the other side."""

import contextlib
import os
import shutil
import stat


def read_files(*tops):
    """Maps each path to its mode and content, parents first. Sockets and the like are left out."""
    files, waiting = {}, list(tops)
    while waiting:
        path = waiting.pop()
        # A running program may be changing the tree.
        with contextlib.suppress(OSError):
            mode = path.lstat().st_mode
            if stat.S_ISDIR(mode):
                files[path] = mode, None
                waiting += path.iterdir()
            elif stat.S_ISLNK(mode):
                files[path] = mode, os.readlink(path)
            elif stat.S_ISREG(mode):
                files[path] = mode, path.read_bytes()
    return files


def write_files(files):
    for path, (mode, content) in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
            # The host's worker has no capability that would let it fill a read-only directory.
            path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
            continue
        # The old file may be running.
        path.unlink(missing_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(content)
        else:
            path.write_bytes(content)
            path.chmod(stat.S_IMODE(mode))


def replace_directory(directory, files):
    shutil.rmtree(directory, ignore_errors=True)
    write_files(files)
