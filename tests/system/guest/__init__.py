"""Runs commands in a QEMU guest, the only place where the tests attach eBPF programs."""

import os

IN_GUEST = os.environ.get("ASC_IN_GUEST") == "1"
# For time limits.
SLOWDOWN = 4 if IN_GUEST else 1
