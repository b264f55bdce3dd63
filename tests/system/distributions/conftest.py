import os
import shutil

import pytest

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.system.distributions.chroot import Chroot

PACKAGE_TOOLS = (
    *("debhelper", "fakeroot", "gcc", "libc6-dev", "make", "man-db", "python3"),
    *("libarchive-tools", "makepkg", "pacman-package-manager", "rpm", "systemd"),
)


@pytest.fixture(scope="session")
def bootstrapped():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    return Chroot.bootstrap(Lab() / "root", PACKAGE_TOOLS)


@pytest.fixture(scope="module")
def system(bootstrapped):
    """A fresh Debian, with the results of `make deb` in /srv."""
    system = bootstrapped.copy(Lab() / "root")
    for name in ("build/stage", "dist", "packaging"):
        shutil.copytree(CHECKOUT / name, system / f"/srv/{os.path.basename(name)}", symlinks=True)
    yield system
    shutil.rmtree(system.root)
