"""Learned rules are written into the meta-policy's text."""

from hypothesis import example, given
from hypothesis import strategies as st

from policygen.learning.observations import Observation, Run, Scope
from policygen.learning.update import learn_from
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import parse_meta_policy
from policygen.metapolicy.patterns import escape
from policygen.syscalls.operations import FILES, Access


@given(st.binary(min_size=1, max_size=30).filter(lambda name: not {0, ord("/")} & set(name)))
@example(b'"}\n  - {call: exec, path: "**"}\n#')
@example("\u2028\x85\x1b[2J\U0001f600\ufeff\\*".encode())
def test_no_name_can_change_the_files_structure(shared_lab, name):
    path = "/srv/x" + name.decode(errors="surrogateescape") + "x"
    scope = Scope("open", FILES, "")
    run = Run(
        {
            Observation(scope, path, Access.READ),
            Observation(scope, f"/root/.ssh{path}", Access.READ),
        }
    )
    text = learn_from(Document(shared_lab.meta("require: {open: [path]}")), run).text
    assert all(character.isprintable() for character in text.replace("\n", ""))
    meta = parse_meta_policy(Document(shared_lab / "meta.yaml", text))
    assert [(entry.call, entry.written) for entry in meta.entries] == [("open", escape(path))]
