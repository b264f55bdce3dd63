"""The access that a path needs is never less than its open flags may ask for."""

import os

import pytest

from policygen.arch.values import UNKNOWN
from policygen.rules.backward_slices import OperandValues, SliceStep
from policygen.syscalls.operations import NO_ACCESS, Access
from policygen.syscalls.table import NUMBERS

READ, WRITE = Access.READ, Access.WRITE


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({os.O_RDONLY}, READ),
        ({os.O_WRONLY}, WRITE),
        ({os.O_RDWR}, READ | WRITE),
        ({os.O_RDONLY | os.O_TRUNC}, READ | WRITE),
        ({os.O_RDONLY | os.O_CREAT}, READ | WRITE),
        ({os.O_RDONLY, os.O_WRONLY}, READ | WRITE),
        ({os.O_PATH}, NO_ACCESS),
        (UNKNOWN, None),
    ],
)
def test_the_flags_decide_the_access(flags, expected):
    step = SliceStep(None, NUMBERS["openat"], UNKNOWN, NO_ACCESS, frozenset(flags))
    assert step.needed_access == expected


def test_unknown_flags_count_as_reading_and_writing():
    values = OperandValues()
    values.add("/etc/a", READ)
    values.add(None, WRITE)
    assert values == OperandValues({"/etc/a": READ}, WRITE, is_access_known=True)
    values.add("/etc/a", None)
    assert values == OperandValues({"/etc/a": READ | WRITE}, WRITE, is_access_known=False)
