"""Audit records that Debian's Linux 7.3 has written, in the forms of four readers.

In them, a program called /tmp/bin/web tries one thing for each of Landlock's rights. It is then
killed by a filter that answers 0x8a5c0000.
"""

import os
from pathlib import Path

from asc.store.audit.records import parse_record

CAPTURED = Path(__file__).with_name("audit_records")
CONFINED = "paths: landlock\nallow: [{call: open, path: $LAB/**}]"


def messages(program="/tmp/bin/web"):
    """Returns the type and the text of each record, as netlink has delivered them."""
    text = (CAPTURED / "netlink").read_bytes().replace(b"/tmp/bin/web", os.fsencode(program))
    return [(int(line[:4]), line[5:]) for line in text.splitlines()]


def records(program="/tmp/bin/web", without=()):
    parsed = (parse_record(kind, text) for kind, text in messages(program) if kind not in without)
    return list(filter(None, parsed))


class Replay:
    """A source of audit records."""

    is_readable = is_lossless = True
    has_gaps = False

    def __init__(self, waiting):
        self.waiting = list(waiting)

    def new_records(self):
        taken, self.waiting = self.waiting, []
        return taken
