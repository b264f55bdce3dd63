"""A refusal by a path rule is explained safely, and `asc show` says what enforces each rule."""

import json
import os
import signal

from tests.support.paths import ASC
from tests.support.results import policy_of

READER = "int main(int count, char **a) { while (--count) open(a[count], O_RDONLY); }"
RULES = """
deny: [mount]
allow:
  - {call: exec, path: none}
  - {call: open, path: "$LAB/site/*.html"}
"""


def test_a_refusal_names_the_path_and_the_rule(lab):
    _, hardened = lab.use_own_store().pair(READER, meta=RULES)
    page = lab.write("site/café.txt", "")
    result = lab.run(hardened, "site/../site/café.txt")
    assert result.err.startswith(f'asc: denied openat("{lab.directory}/site/caf')
    (event,) = json.loads(lab.check(ASC, "log", "--json"))
    assert (event["target"], event["access"], event["action"]) == (str(page), ["read"], "errno")
    why = lab.check(ASC, "why")
    assert f"target:    {page} (read)\n" in why
    assert f"denied by: {lab / 'meta.yaml'}:6\n" in why
    assert f"nearest:   {lab / 'meta.yaml'}:6: open {lab.directory}/site/*.html (read)\n" in why


def test_kill_and_audit(lab):
    program = lab.use_own_store().compile(READER)
    killing = lab.harden(program, f"on_violation: kill\n{RULES}")
    assert (lab.run(program, "app.c").status, lab.run(killing, "app.c").status) == (
        0,
        -signal.SIGKILL,
    )
    lab.run(lab.harden(program, RULES, audit=True), "app.c", "app", "app.c")
    assert [event["action"] for event in lab.events()] == ["killed", "audited", "audited"]


def test_a_path_forges_neither_a_line_nor_an_escape(lab):
    _, hardened = lab.use_own_store().pair(READER, meta=RULES)
    name = os.fsdecode(b'a"}\n{"version": 1}\nasc: denied \x1b[2J\r\x9b\xc2\x9b\xe2\x80\xae\\')
    directory = lab.directory.joinpath(*["\x1b" * 200] * 15)
    directory.mkdir(parents=True)
    for path in (lab / name, directory / name):
        path.touch()
        line = lab.run(hardened, path).err
        assert (line.count("\n"), line[:-1].isprintable()) == (1, True)
        assert os.fsencode(lab.events()[-1]["target"]) == os.fsencode(path)
    assert len(lab.events()) == lab.check(ASC, "log").count("\n") == 2
    for command in ("log", "why"):
        assert lab.check(ASC, command).replace("\n", "").isprintable()


def test_show_says_what_enforces_each_rule(lab):
    rules = """
    paths: landlock
    deny: [mount]
    allow: [{call: open, path: "$LAB/**"}, {call: connect, address: "127.0.0.1:1"}]
    states: [{name: few, moves: [{call: open, limit: 9}]}]
    """
    _, hardened = lab.pair(READER, meta=rules)
    own = [rule for rule in policy_of(hardened)["rules"] if rule["kind"] != "base"]
    assert [(rule["kind"], rule["enforced_by"], rule["source"][-2:]) for rule in own] == [
        ("deny", "tracer", ":4"),
        ("state", "tracer", ":6"),
        ("allow", "landlock", ":5"),
        ("allow", "tracer", ":5"),
    ]
    assert all("second" in rule["cost"] for rule in own)
    shown = lab.check(ASC, "show", hardened)
    assert f"landlock allow    open {lab.directory}/** (read)  [meta.yaml:5]" in shown
    assert "/etc/localtime" in lab.check(ASC, "show", "--rules", hardened)
