"""What the guest starts from: busybox, the modules, `init` and the command."""

import os
import shlex
import stat
import sys
from pathlib import Path

from tests.support import MUST_RUN
from tests.support.paths import CHECKOUT
from tests.system.guest.sandboxes import OWN_DIRECTORIES

BUSYBOX = CHECKOUT / "build/debian/bin/busybox"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
ENVIRONMENT = {
    "ASC_IN_GUEST": "1",
    "HOME": "/tmp/home",
    "LANG": "C.UTF-8",
    "PATH": f"{Path(sys.executable).parent}:{SYSTEM_PATH}",
    # The checkout is read-only, and each plug-in takes seconds to import.
    "HYPOTHESIS_STORAGE_DIRECTORY": "/tmp/home/hypothesis",
    "PYTEST_ADDOPTS": "-p no:cacheprovider -p pytest_timeout -o timeout=1200",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    MUST_RUN: os.environ.get(MUST_RUN, ""),
}


def initramfs(kernel, command):
    assignments = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    words = ["/usr/bin/env", "-i", "-C", CHECKOUT, *assignments, *command]
    files = {
        "busybox": BUSYBOX.read_bytes(),
        "init": Path(__file__).with_name("init").read_bytes(),
        "supervise": Path(__file__).with_name("supervise").read_bytes(),
        "command": os.fsencode(f"exec {shlex.join(map(str, words))}\n"),
        "own-directories": os.fsencode("".join(f"{directory}\n" for directory in OWN_DIRECTORIES)),
        **{f"{index:02}.ko": module for index, module in enumerate(kernel.modules())},
        "TRAILER!!!": b"",
    }
    return b"".join(_cpio_entry(name, content) for name, content in files.items())


def _cpio_entry(name, content):
    fields = (0, stat.S_IFREG | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
    header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
    return b"".join(part + bytes(-len(part) % 4) for part in (header.encode(), content))
