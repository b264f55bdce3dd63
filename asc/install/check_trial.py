"""Finds at install what would keep a check from starting."""

import os
import socket
import subprocess

from policygen.errors import AscError
from policygen.metapolicy.checks import Check, Checks
from rewriter.native import scanner_path
from rewriter.table.secret_fingerprints import distinctive_bytes

_LONGEST_ANSWER = 4096


def _greeting(check: Check) -> str:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [str(scanner_path()), check.kind, *check.arguments]
    with subprocess.Popen(command, stdin=theirs.fileno(), env={}), ours:
        theirs.close()
        return os.fsdecode(ours.recv(_LONGEST_ANSWER))


def try_checks(checks: Checks | None) -> None:
    """Not clamd, which may start later, nor a command, which may do anything."""
    for check in checks.items if checks else ():
        first = check.arguments[0] if check.arguments else ""
        if check.kind == "secret":
            distinctive_bytes(check)
        if check.kind == "command" and not (os.path.isfile(first) and os.access(first, os.X_OK)):
            raise AscError(
                f"{check.source}: {first} is no executable file",
                "correct the path, or `chmod +x` it",
            )
        if check.kind == "yara" and (word := _greeting(check).partition(" "))[0] != "ready":
            cause = word[2] or "the scanner has ended without an answer"
            raise AscError(f"{check.source}: {cause}", "mend the rules, and try them with `yara`")
