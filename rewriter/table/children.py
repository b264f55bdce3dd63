"""Converts the children's bound, and the names that may be executed, to table records."""

import os

from policygen.policy.children import Children
from policygen.syscalls.operations import NO_ARGUMENT
from rewriter import format as stored
from rewriter.table.rules import Strings


def add_children_record(children: Children, strings: Strings) -> int:
    """Returns the record's offset among the strings."""
    head = stored.Children(
        call_count=len(children.calls),
        is_open=children.is_open,
        kill_action=children.kill_action,
        names=strings.add(b"".join(os.fsencode(name) + b"\0" for name in children.names)),
        source=strings.add(children.source),
    )
    calls = (
        stored.ChildCall(number, NO_ARGUMENT if argument is None else argument, value, error)
        for number, argument, value, error in children.calls
    )
    return strings.add_records(b"".join(map(bytes, (head, *calls))))
