"""What takes long to fetch or to build, and is therefore left to the tests that need it."""

import fcntl
import subprocess

from tests.support.paths import CHECKOUT


def made_on_demand(path, target):
    """Returns `path`, after running `make target` if it doesn't exist yet."""
    if not path.exists():
        # Two of pytest's workers may need it at the same time.
        with (CHECKOUT / "Makefile").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(["make", "-s", "-C", CHECKOUT, target], check=True)
    return path
