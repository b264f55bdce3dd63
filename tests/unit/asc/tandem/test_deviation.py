"""Reporting two calls that differ, and suggesting a rule that accepts them."""

import pytest

from asc.tandem.deviation import Deviation
from asc.tandem.rules import rule_options
from policygen.syscalls.table import NUMBERS


def call(name, *fields):
    return {"number": NUMBERS[name], "fields": [[n, k, c.hex()] for n, (k, c) in enumerate(fields)]}


def write(data):
    return call("write", ("number", (1).to_bytes(8, "little")), ("data", data))


def deviation(first, second, live="old", **more):
    report = {"agreed": 3, "thread": 1, "live": first, "second": second, **more}
    return Deviation.from_json(report, live)


def test_the_report_shows_both_calls_and_the_first_differing_byte():
    lines = list(deviation(write(b"hello"), write(b"help!"), live="new").lines())
    assert lines[1:4] == [
        '  old:        write(1, "help!")',
        '  new (live): write(1, "hello")',
        "  argument 1, from byte 3:",
    ]


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (write(b"hello"), write(b"he"), "{resize: write, fd: 1}"),
        (write(b"hello"), write(b"help!"), "{accept: write, argument: 1}"),
        (write(b"hello"), call("getppid"), "{ignore: getppid, in: new}"),
        (
            call("unlink", ("string", b"a*")),
            call("unlink", ("string", b"b")),
            '{accept: unlink, argument: 0, old: "a[*]", new: "b"}',
        ),
    ],
)
def test_the_suggested_rule_is_valid(tmp_path, old, new, rule):
    assert deviation(old, new).rules == [rule]
    (tmp_path / "rules").write_text(f"rules: [{rule}]")
    assert rule_options(tmp_path / "rules", "old")[0] == "-r"


def test_no_rule_is_suggested_where_none_could_help():
    assert deviation(write(b"a"), call("fork")).rules == []
    stuck = deviation(write(b"a"), None, reason="the second has ended")
    assert (stuck.rules, stuck.reason) == ([], "the new program has ended")
