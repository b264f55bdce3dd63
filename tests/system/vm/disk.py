"""Prepares a machine's disk. Whatever needn't happen under emulation happens here, in a chroot."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from asc.store.locations import SYSTEM_STORE
from tests.support.analysis_cache import copy_cache
from tests.support.paths import CHECKOUT
from tests.system.distributions.chroot import Chroot
from tests.system.guest.initramfs import SYSTEM_PATH
from tests.system.services.systems import root_of
from tests.system.vm.machine import DISK

_HERE = Path(__file__).parent
_WORKLOAD_FUNCTIONS = CHECKOUT / "tests/system/services/workloads.sh"
_NEEDLESS_UNITS = (
    "dev-hugepages.mount dev-mqueue.mount getty.target ldconfig.service machines.target "
    "modprobe@.service sys-kernel-debug.mount sys-kernel-tracing.mount systemd-logind.service "
    "systemd-random-seed.service systemd-update-utmp.service systemd-update-utmp-runlevel.service "
    "timers.target"
)
_SET_UP = f"""
systemctl enable agent.service
systemctl mask {_NEEDLESS_UNITS}
rm -rf /var/cache/apt /var/lib/apt/lists /etc/machine-id
systemd-machine-id-setup
"""
# An emulated machine on a busy host misses the usual limits.
_DROP_IN = "[Service]\nTimeoutSec=20min\nWatchdogSec=0\n"
# asc touches each entry of the cache that it reads, and the guest needs no other.
_ANALYSE = """
export ASC_HOME=/root/store
touch --date=@0 $ASC_HOME/facts/* || true
for program in {programs}; do
    asc-install --output $ASC_HOME/${{program##*/}} $program
done
find $ASC_HOME/facts -type f -mtime +1 -delete
mkdir {store}; mv $ASC_HOME/facts {store}; rm -r $ASC_HOME
"""


def _add(system: Chroot, path: str, content: bytes) -> None:
    (system / path).parent.mkdir(parents=True, exist_ok=True)
    (system / path).write_bytes(content)


def bootable_root(directory: Path) -> Chroot:
    """Returns a copy of the services' small root, with the agent that `Machine` talks to."""
    system = root_of("small").copy(directory / "root")
    _add(system, "/usr/local/lib/agent.py", (_HERE / "agent.py").read_bytes())
    _add(system, "/etc/systemd/system/agent.service", (_HERE / "agent.service").read_bytes())
    _add(system, "/etc/systemd/system/service.d/emulation.conf", _DROP_IN.encode())
    # Debian 12's journald would otherwise undo a kernel's `audit=1`.
    _add(system, "/etc/systemd/journald.conf.d/audit.conf", b"[Journal]\nAudit=\n")
    _add(system, str(_WORKLOAD_FUNCTIONS), _WORKLOAD_FUNCTIONS.read_bytes())
    system.check(_SET_UP)
    return system


def unpack(system: Chroot, package: Path) -> None:
    """Leaves it to the machine to configure the package, and so to run its postinst."""
    shutil.copy(package, system / "/root/unpacked.deb")
    system.check("dpkg --unpack unpacked.deb; rm unpacked.deb")


def write_disk(system: Chroot, analysed: Sequence[str] = ()) -> Path:
    """Replaces the root with a disk, and returns the directory to boot.

    The store on that disk has the analysis of the `analysed` programs, and nothing else.
    """
    directory = system.root.parent
    options = {"cwd": directory, "env": {"PATH": SYSTEM_PATH}, "stdout": subprocess.DEVNULL}
    if analysed:
        copy_cache(system / "/root/store/facts")
    make = ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", system.root, DISK, "4G"]
    subprocess.run(make, check=True, **options)
    if analysed:
        # The cache knows the installed plug-ins by their inodes, so this must see the disk's.
        mounted = ["unshare", "--mount", "sh", "-ec", f'mount -o loop {DISK} "$0"; exec "$@"']
        script = _ANALYSE.format(programs=" ".join(analysed), store=SYSTEM_STORE)
        subprocess.run([*mounted, system.root, *system.command(script)], check=True, **options)
    shutil.rmtree(system.root)
    return directory
