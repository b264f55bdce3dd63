"""Runs make on a copy of this checkout, in a root of another Debian release."""

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.system.distributions.chroot import CODENAMES, Chroot

COPY = "/srv/asc"
# With these, pip and Maven reach the same mirrors as on the host.
_HOST_SETTINGS = ("/etc/pip.conf", "/root/.m2/settings.xml", "/usr/local/share/ca-certificates")


def _bootstrap(root: Path, release: int) -> None:
    """The root gets only what a user needs to clone asc and to type `make`."""
    unfinished = root.with_suffix(".new")
    shutil.rmtree(unfinished, ignore_errors=True)
    system = Chroot.bootstrap(unfinished, ["ca-certificates", "git", "make"], release)
    for path in filter(Path.exists, map(Path, _HOST_SETTINGS)):
        subprocess.run(["cp", "-rL", "--parents", path, unfinished], check=True)
    system.check("update-ca-certificates")
    unfinished.rename(root)


def _git(directory: Path, *arguments: str | Path) -> str:
    return subprocess.check_output(["git", "-C", directory, *arguments], text=True).strip()


def build_root(release: int) -> Chroot:
    """The root is kept in build/. Its copy has the checkout's tracked files as they are now."""
    system = Chroot(CHECKOUT / f"build/debian-{release}")
    if not system.root.exists():
        system.root.parent.mkdir(exist_ok=True)
        _bootstrap(system.root, release)
    _git(CHECKOUT, "init", "-q", system / COPY)
    # This makes a commit of the changes that are not committed yet, and leaves them in place.
    snapshot = _git(CHECKOUT, "stash", "create") or "HEAD"
    _git(system / COPY, "fetch", "-q", CHECKOUT, snapshot)
    _git(system / COPY, "reset", "-q", "--hard", "FETCH_HEAD")
    return system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=int, choices=CODENAMES)
    parser.add_argument("make_arguments", nargs="+")
    arguments = parser.parse_args()
    script = f"cd {COPY}; LANG=C.UTF-8 make {shlex.join(arguments.make_arguments)}"
    return subprocess.run(build_root(arguments.release).command(script), check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
