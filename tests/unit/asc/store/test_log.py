"""Reading a log to which a confined program may have written anything."""

import json

import pytest

from asc.store.events import FIELDS
from asc.store.log import events_in

EVENT = dict.fromkeys(FIELDS) | {"time": 1, "number": 0, "arguments": [], "access": []}


def read(path, *lines):
    path.write_text("\n".join(lines))
    return list(events_in(path, pytest.fail))


def test_malformed_lines_are_skipped_and_change_no_id(tmp_path):
    changes = ({"time": -1}, {"time": 1 << 60}, {"number": "0"}, {"access": None})
    bad = ["", "{", "[]", "{}", "[" * 100_000, *(json.dumps(EVENT | c) for c in changes)]
    (event,) = read(tmp_path / "log", json.dumps(EVENT))
    assert read(tmp_path / "log", *bad, json.dumps(EVENT)) == [event]


@pytest.mark.parametrize(
    ("logged", "shown"), [("/\udcc3\udca9", "/é"), ("\ud800", None), (["/"], None)], ids=ascii
)
def test_a_target_is_decoded_as_a_file_name(tmp_path, logged, shown):
    (event,) = read(tmp_path / "log", json.dumps(EVENT | {"target": logged}))
    assert event["target"] == shown
