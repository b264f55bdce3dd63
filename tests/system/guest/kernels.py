"""Debian's current kernels, unpacked and never installed."""

import lzma
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.system.guest.errors import GuestError

CACHE = CHECKOUT / "build/kernels"
META_PACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
# Each comes after those that it depends on.
MODULES = (
    "virtio_ring",
    "virtio",
    "virtio_pci_legacy_dev",
    "virtio_pci_modern_dev",
    "virtio_pci",
    "virtio_console",
    "fuse",
    "virtiofs",
    "overlay",
)


@dataclass(frozen=True)
class Kernel:
    directory: Path

    @property
    def image(self):
        return next(self.directory.glob("boot/vmlinuz-*"))

    def modules(self):
        """The contents of those that the guest needs, and that are not built in."""
        files = {path.name.partition(".")[0]: path for path in self.directory.rglob("*.ko*")}
        for path in filter(None, map(files.get, MODULES)):
            content = path.read_bytes()
            yield lzma.decompress(content) if path.suffix == ".xz" else content


def debian_kernel(version):
    dependencies = _output_of("apt-cache", "depends", META_PACKAGES[version])
    if not (package := re.search(r"Depends: (linux-image-\S+)", dependencies)):
        raise GuestError(f"apt knows no {META_PACKAGES[version]}; run `apt-get update`")
    directory = CACHE / package[1]
    if not directory.exists():
        _unpack(package[1], directory)
    return Kernel(directory)


def _unpack(package, directory):
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
        _output_of("apt-get", "download", "-qq", package, cwd=downloads)
        _output_of("dpkg-deb", "-x", *os.listdir(downloads), "root", cwd=downloads)
        try:
            Path(downloads, "root").rename(directory)
        except OSError:
            # Another run may have got there first.
            if not directory.exists():
                raise


def _output_of(*command, cwd=None):
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise GuestError(f"`{' '.join(command)}` failed:\n{done.stderr}")
    return done.stdout
