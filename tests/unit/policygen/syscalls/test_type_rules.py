"""The calls' types, and the checker of the paper's four rules."""

import pytest

from policygen.syscalls.call_types import DEFINITIONS, parse_definitions
from policygen.syscalls.table import SYSCALLS, Syscall
from policygen.syscalls.type_rules import faults

TYPED = [call for call in SYSCALLS if call.role in ("answered", "repeated")]


def test_the_table_passes():
    assert len(TYPED) >= 200
    assert [fault for call in TYPED for fault in faults(call, DEFINITIONS)] == []


@pytest.mark.parametrize(
    ("arguments", "types", "phrase"),
    [
        ("pointer,pointer", "0=out:byte[a1] 1=out:int", "rule 1"),
        ("pointer,long", "0=out:byte[a4]", "rule 1"),
        ("pointer,long", "0=out:byte[*a1]", "rule 1"),
        ("pointer,pointer", "0=in:int 1=out:byte[sets:a0]", "rule 1"),
        ("pointer", "0=in:crooked", "rule 1"),
        ("long,pointer", "0=ioctl(a1) 1=opaque", "rule 1"),
        ("pointer,long", "0=in:data[ret<a1]", "rule 2"),
        ("pointer,pointer", "0=out:byte[*a1] 1=out:int", "rule 2"),
        ("pointer", "0=out:iovec_out", "rule 3"),
        ("pointer", "0=inout:batched_message", "rule 3"),
        ("pointer", "", "rule 4"),
        ("int", "0=in:int", "rule 4"),
        ("pointer", "0=long", "rule 4"),
        ("int", "3=in:int", "rule 4"),
        ("pointer", "0=in:nonsense", "is no type"),
    ],
)
def test_each_rule_is_enforced(arguments, types, phrase):
    call = Syscall(0, "call", tuple(arguments.split(",")), (), (), "answered", tuple(types.split()))
    crooked = parse_definitions("crooked = struct iovec { iov_base=in:byte[.iov_base] }")
    (fault,) = faults(call, DEFINITIONS | crooked)
    assert phrase in fault
