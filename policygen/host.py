"""Facts about the machine that asc runs on."""

import platform
import re


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
