"""Runs a command as root in a guest that sees this host's files read-only."""

import argparse
import signal
import sys

from tests.system.guest.errors import GuestError
from tests.system.guest.kernels import META_PACKAGES
from tests.system.guest.run import DEFAULT_KERNEL, DEFAULT_TIMEOUT, run_in_guest

GUEST_FAILED = 125


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.guest", description=__doc__)
    parser.add_argument("--kernel", choices=META_PACKAGES, default=DEFAULT_KERNEL)
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, metavar="SECONDS")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    # An exception unwinds, and so ends the guest and removes its files.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        return run_in_guest(arguments.command, arguments.kernel, arguments.timeout)
    except GuestError as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return GUEST_FAILED


sys.exit(main())
