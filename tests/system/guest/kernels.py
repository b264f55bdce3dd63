"""Debian's current kernels, unpacked and never installed."""

import lzma
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.system.distributions.chroot import sources_list
from tests.system.guest.errors import GuestError

CACHE = CHECKOUT / "build/kernels"
# The newest kernel comes from Debian 13's backports. Only its Landlock reports to the audit log.
BACKPORTS = "backports"
META_PACKAGES = {
    "6.1": "linux-image-cloud-amd64",
    "6.12": "linux-image-6.12-cloud-amd64",
    BACKPORTS: "linux-image-cloud-amd64",
}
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
    options: str = ""  # These are added to its command line.

    @property
    def image(self):
        return next(self.directory.rglob("vmlinuz*"))

    def modules(self):
        """The contents of those that the guest needs, and that are not built in."""
        files = {path.name.partition(".")[0]: path for path in self.directory.rglob("*.ko*")}
        for path in filter(None, map(files.get, MODULES)):
            content = path.read_bytes()
            yield lzma.decompress(content) if path.suffix == ".xz" else content


def debian_kernel(version):
    with tempfile.TemporaryDirectory() as state:
        apt = _apt_for_backports(Path(state)) if version == BACKPORTS else []
        if not (images := _dependencies(apt, META_PACKAGES[version], "image")):
            raise GuestError(f"apt knows no {META_PACKAGES[version]}; run `apt-get update`")
        directory = CACHE / images[0]
        if not directory.exists():
            # A newer kernel's package only depends on the two that have its files.
            _unpack(apt, _dependencies(apt, images[0], "binary|modules") or images[:1], directory)
    return Kernel(directory, "audit=1" if version == BACKPORTS else "")


def _apt_for_backports(state):
    """Returns options that make apt see only that suite, and leave the host's lists alone."""
    _, mirror, release, component = sources_list(13)[0].split()
    (state / "backports.list").write_text(f"deb {mirror} {release}-backports {component}\n")
    (state / "lists").mkdir()
    settings = {
        "Dir::Etc::SourceList": state / "backports.list",
        "Dir::Etc::SourceParts": os.devnull,
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": os.devnull,
        "Dir::Cache": state,
        "Acquire::Check-Valid-Until": "true",
        "Acquire::Languages": "none",
    }
    apt = [f"--option={name}={value}" for name, value in settings.items()]
    _output_of("apt-get", *apt, "update", "-qq", "--error-on=any")
    return apt


def _dependencies(apt, package, kinds):
    listed = _output_of("apt-cache", *apt, "depends", package)
    return re.findall(rf"Depends: (linux-(?:{kinds})-\S+)", listed)


def _unpack(apt, packages, directory):
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as downloads:
        _output_of("apt-get", *apt, "download", "-qq", *packages, cwd=downloads)
        for archive in os.listdir(downloads):
            _output_of("dpkg-deb", "-x", archive, "root", cwd=downloads)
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
