"""Tests a meta-policy's checks at install time, so that a broken one is reported early."""

import os
import socket
import subprocess

from policygen.errors import AscError
from policygen.metapolicy.checks import Check, Checks
from rewriter.native import scanner_path
from rewriter.table.secret_fingerprints import distinctive_bytes

_LONGEST_ANSWER = 4096


def _scanner_greeting(check: Check) -> str:
    """Starts the scanner, and returns its first message: "ready", or a word and an error."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [str(scanner_path()), check.kind, *check.arguments]
    with subprocess.Popen(command, stdin=theirs.fileno(), env={}), ours:
        theirs.close()
        return os.fsdecode(ours.recv(_LONGEST_ANSWER))


def try_checks(checks: Checks | None) -> None:
    """Fails if a check can't start.

    clamd isn't contacted, since it may be started later. A command isn't run, since it could have
    side effects.
    """
    for check in checks.items if checks else ():
        first = check.arguments[0] if check.arguments else ""
        if check.kind == "secret":
            distinctive_bytes(check)
        if check.kind == "command" and not (os.path.isfile(first) and os.access(first, os.X_OK)):
            raise AscError(
                f"{check.source}: {first} is not an executable file",
                "correct the path, or `chmod +x` it",
            )
        if check.kind == "yara":
            status, _, cause = _scanner_greeting(check).partition(" ")
            if status != "ready":
                raise AscError(
                    f"{check.source}: {cause or 'the scanner has ended without an answer'}",
                    "correct the rules, and try them with `yara`",
                )
