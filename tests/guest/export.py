"""The host's files as the guest sees them. The host's kernel keeps them read-only."""

import os
import resource
import sys
from pathlib import Path

from tests.guest.kernels import CHECKOUT

VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
HIDDEN = ("/proc", "/sys", "/dev", "/run", "/tmp")
# These are exported even if they lie in a hidden folder.
OWN_FOLDERS = sorted({CHECKOUT, Path(sys.prefix).resolve()})
# In the server's own mount namespace.
_EXPORT = "/tmp/export"


def file_server_command(listener):
    """virtiofsd has no read-only mode, so it is given read-only mounts to serve."""
    command = ["bwrap", "--die-with-parent", "--unshare-net"]
    if os.geteuid() != 0:
        command += ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"]
    command += ["--ro-bind", "/", "/", "--tmpfs", "/tmp", "--ro-bind", "/", _EXPORT]
    for folder in HIDDEN:
        command += ["--tmpfs", _EXPORT + folder]
    for folder in OWN_FOLDERS:
        command += ["--ro-bind", folder, f"{_EXPORT}{folder}"]
    for folder in HIDDEN:
        command += ["--remount-ro", _EXPORT + folder]
    # It holds a descriptor for each file that the guest knows.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    command += [VIRTIOFSD, f"--fd={listener.fileno()}", f"--rlimit-nofile={most_files}"]
    return [*command, "-o", f"source={_EXPORT},sandbox=chroot,cache=always,log_level=warn"]
