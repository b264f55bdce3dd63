"""A suggestion allows nothing until it is uncommented, and then allows what was refused."""

import re
from pathlib import Path

import pytest

from policygen.learning.observations import read_run
from policygen.learning.suggestions import suggest
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import parse_meta_policy
from policygen.metapolicy.patterns import matches
from tests.support.events import event

REQUIRES = "version: 1\nrequire: {open: [path], connect: [address]}\n"
ALLOWS = REQUIRES + "allow:\n  - {call: open, path: /srv/www/**}  # mine\n"
CONNECT = {"call": "connect", "rule": "address", "access": ["reach"], "target": "10.1.2.3:80"}


def parsed(text):
    return parse_meta_policy(Document(Path("meta.yaml"), text))


def meaning(text):
    meta = parsed(text)
    entries = [(entry.written, entry.access) for entry in meta.entries]
    return entries, meta.restricted_families, meta.libraries, meta.symbols


def suggested(text, *events):
    meta = parsed(text)
    run = read_run(events, meta.restricted_families, meta.needs_caller, lambda _: None)
    return suggest(Document(Path("meta.yaml"), text), run).text


def uncommented(text):
    return re.sub(r"(?m)^( *)# (?!SUGGESTED)", r"\1", text)


@pytest.mark.parametrize(
    "rest", ["", "libraries: installed\n", "libraries: []\nsymbols: [sin]\n", "libraries: any\n"]
)
@pytest.mark.parametrize("start", [REQUIRES, ALLOWS], ids=["requires", "allows"])
def test_suggestions_change_nothing_until_they_are_uncommented(tmp_path, start, rest):
    (library := tmp_path / "plugin.so").touch()
    loads = [event(rule="load", target=str(library)), event(rule="lookup", target="cos")]
    events = [event(), event(**CONNECT), *loads]
    text = suggested(start + rest, *events)
    assert meaning(text) == meaning(start + rest)
    assert suggested(text, *events) == text

    meta = parsed(accepted := uncommented(text))
    assert {entry.written for entry in meta.entries} >= {"/srv/secret", "10.1.2.3:80"}
    is_listed = str(library) in meta.libraries.listed and "cos" in meta.symbols
    assert is_listed == ("any" not in rest)
    assert suggested(accepted, *events) == accepted


def test_what_is_allowed_by_now_is_not_suggested():
    text = ALLOWS + '  - {call: connect, address: "10.0.0.0/8:*"}\n'
    assert suggested(text, event(target="/srv/www/a"), event(**CONNECT)) == text
    assert "access: write" in suggested(text, event(target="/srv/www/a", access=["write"]))


@pytest.mark.parametrize("name", ['x"}\n  - {call: open, path: "/**', "**", "a\u2028b\rc\x85 #%"])
def test_a_name_injects_nothing(name):
    text = suggested(ALLOWS, event(target=f"/srv/{name}"))
    assert meaning(text) == meaning(ALLOWS)
    _, entry = parsed(uncommented(text)).entries
    assert not matches(entry.written, "/srv/other")


def test_a_sensitive_file_gets_a_caution():
    assert "refused, and " in suggested(ALLOWS, event(target="/etc/shadow"))


def test_an_entry_for_chmod_does_not_stand_in_for_one_that_writes():
    text = suggested(ALLOWS + '  - {call: chmod, path: "/**"}\n', event(access=["write"]))
    assert '# - {call: open, path: "/srv/secret", access: write}' in text
