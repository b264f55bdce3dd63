"""The two servers that a guest talks to. The host's kernel keeps its files read-only to both."""

import os
import resource
import sys
from pathlib import Path

from tests.support.paths import CHECKOUT

VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
HIDDEN = ("/proc", "/sys", "/dev", "/run", "/tmp")
# These are visible even if they lie in a hidden directory.
OWN_DIRECTORIES = sorted({CHECKOUT, Path(sys.prefix).resolve()})
# In the file server's own mount namespace.
_EXPORT = "/tmp/export"


def file_server_command(listener):
    """virtiofsd has no read-only mode, so it is given read-only mounts to serve."""
    command = ["bwrap", "--die-with-parent", "--unshare-net"]
    if os.geteuid() != 0:
        command += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    command += ["--ro-bind", "/", "/", "--tmpfs", "/tmp", *_host_files_at(_EXPORT)]
    command += ["--remount-ro", _EXPORT]
    # It holds a descriptor for each file that the guest knows.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    command += [VIRTIOFSD, f"--fd={listener.fileno()}", f"--rlimit-nofile={most_files}"]
    return [*command, "-o", f"source={_EXPORT},sandbox=chroot,cache=always,log_level=warn"]


def worker_command(channel):
    """It runs whatever the guest asks, so it has a /tmp of its own, and no network."""
    command = ["bwrap", "--die-with-parent", "--unshare-all", "--new-session", "--cap-drop", "ALL"]
    command += [*_host_files_at(""), "--proc", "/proc", "--dev", "/dev", "--chdir", CHECKOUT]
    command += ["--clearenv", "--setenv", "LANG", "C.UTF-8"]
    command += ["--setenv", "PATH", os.environ["PATH"]]
    return [*command, sys.executable, "-m", "tests.system.guest.worker", str(channel.fileno())]


def _host_files_at(root):
    """Under a new top directory: a store needs one that root owns, even in a user namespace."""
    mounts = ["--tmpfs", root or "/"]
    for path in Path("/").iterdir():
        if str(path) in HIDDEN:
            mounts += ["--dir", f"{root}{path}"]
        elif path.is_symlink():
            mounts += ["--symlink", path.readlink(), f"{root}{path}"]
        else:
            mounts += ["--ro-bind", path, f"{root}{path}"]
    for directory in OWN_DIRECTORIES:
        mounts += ["--ro-bind", directory, f"{root}{directory}"]
    return mounts
