"""Which calls and arguments give a program an ability."""

import os
import socket

import pytest

from asc.explain.abilities import GROUPS
from policygen.syscalls.table import NUMBERS, Constraint


@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        ("getpid", {}, set()),
        ("openat", {}, {"read_files", "write_files"}),
        ("openat", {2: os.O_RDONLY}, {"read_files"}),
        ("openat", {1: os.O_RDONLY}, {"read_files", "write_files"}),
        ("open", {1: os.O_RDONLY | os.O_CREAT}, {"read_files", "write_files"}),
        ("socket", {0: socket.AF_INET, 1: socket.SOCK_STREAM}, {"internet_sockets"}),
        ("socket", {0: socket.AF_INET}, {"internet_sockets", "raw_sockets"}),
        ("socketpair", {}, {"unix_sockets", "other_sockets"}),
    ],
)
def test_an_unconstrained_argument_may_be_anything(call, values, expected):
    constraints = tuple(Constraint(position, 32, (value,)) for position, value in values.items())
    found = {
        ability.name
        for group in GROUPS.values()
        for ability in group
        if any(use.fits(NUMBERS[call], constraints) for use in ability.uses)
    }
    assert found == expected
