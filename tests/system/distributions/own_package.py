"""The versions of asc's Debian package that the tests install."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.on_demand import made_on_demand
from tests.support.paths import CHECKOUT

# This is the start of an ELF header up to its machine, for a relocatable file with BPF code.
_BPF_HEADER = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x01\x00\xf7\x00"
_REPACK = """
sed -i 's/^Version: .*/&+test/' DEBIAN/control
rm -f DEBIAN/md5sums
dpkg-deb -Znone --build . "$0" >/dev/null
"""


def current_package() -> Path:
    packages = list(CHECKOUT.glob("dist/asc_*.deb"))
    assert len(packages) == 1, "run `make deb`"
    return packages[0]


def released_package() -> Path:
    target = "build/release-package"
    return next(made_on_demand(CHECKOUT / target, target).glob("asc_*.deb"))


def _change_lsm(ascd: Path) -> None:
    """ascd tells LSMs apart by a hash of the whole object, so a byte of padding makes another."""
    content = bytearray(ascd.read_bytes())
    assert content.count(_BPF_HEADER) == 1
    content[content.index(_BPF_HEADER) + 15] = 1
    ascd.write_bytes(content)


def write_later_package(output: Path) -> None:
    """Its ascd has another LSM. It is not compressed, since xz is slow under emulation."""
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory, "tree")
        subprocess.run(["dpkg-deb", "--raw-extract", current_package(), tree], check=True)
        _change_lsm(tree / "usr/lib/asc/rewriter/bin/ascd")
        subprocess.run(["sh", "-ec", _REPACK, output], cwd=tree, check=True)
