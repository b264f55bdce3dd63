"""Says whether the kernel reports Landlock's refusals on this host. It changes no setting."""

import errno
import os
import socket
import struct
from typing import NamedTuple

from policygen.errors import AscError
from policygen.host import landlock_abi
from policygen.landlock_abi import Abi

NETLINK_AUDIT = 9
_AUDIT_GET = 1000
_NLM_F_REQUEST = 1
_HEADER = struct.Struct("IHHII")
_TRY_AUDIT_MODE = "try the program in `--mode audit`, which shows what Landlock would refuse"


class Status(NamedTuple):
    """The start of the kernel's `struct audit_status`."""

    mask: int
    enabled: int
    failure: int
    daemon: int  # This is auditd's pid, or zero.


def audit_status() -> Status:
    """Raises OSError unless this process is root on the host itself."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT) as channel:
        channel.settimeout(5)
        channel.send(_HEADER.pack(_HEADER.size, _AUDIT_GET, _NLM_F_REQUEST, 0, 0))
        answer = channel.recv(4096)
    if _HEADER.unpack_from(answer)[1] != _AUDIT_GET:
        (error,) = struct.unpack_from("i", answer, _HEADER.size)
        raise OSError(-error, os.strerror(-error))
    return Status(*struct.unpack_from("4I", answer, _HEADER.size))


def why_landlock_is_silent() -> AscError | None:
    """Returns why Landlock's refusals won't be seen from here, or None if the kernel logs them."""
    if landlock_abi() < Abi.AUDIT_LOG:
        return AscError(
            "this kernel's Landlock logs nothing",
            f"use Linux {Abi.AUDIT_LOG.release} or later, or {_TRY_AUDIT_MODE}",
        )
    try:
        is_enabled = audit_status().enabled
    except OSError as error:
        if error.errno == errno.EPERM and os.geteuid():
            return AscError("the kernel's audit log needs root", "run this as root")
        return AscError(
            "the kernel's audit log is out of reach, as in a container or after `audit=0`",
            _TRY_AUDIT_MODE,
        )
    if not is_enabled:
        # `audit=1` is no remedy, since Debian 12's journald turns auditing off again.
        return AscError(
            "the kernel's auditing is off",
            "install auditd, which turns it on, and try again",
        )
    return None
