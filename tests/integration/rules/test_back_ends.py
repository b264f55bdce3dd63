"""Where each rule is enforced under ascd. tests/system/kernel/test_calls.py makes the calls."""

import re

import pytest

from policygen.policy.rules import Clause, CompiledMove, RuleSet
from policygen.rules.lsm_support import kernel_obstacles
from policygen.syscalls.lsm_hooks import FEXIT_HOOK, HOOKS, UNHOOKED
from policygen.syscalls.operations import OPERATIONS
from policygen.syscalls.table import SYSCALLS, name_of
from tests.support.paths import CHECKOUT
from tests.support.results import policy_of

MANUAL = (CHECKOUT / "docs/internals/kernel.md").read_text()
LSM = CHECKOUT / "kernel-verifier/lsm"


def documented_places():
    table = MANUAL.partition("| Hook | Calls |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| `(\w+)`.*? \| (.*) \|$", table, re.M)
    return {call: hook for hook, calls in rows for call in calls.split(", ")}


def test_each_call_of_the_table_is_enforced_where_the_manual_says():
    places = documented_places()
    for call in SYSCALLS:
        hook = HOOKS.get(call.number)
        assert places.pop(call.name, None) == hook, call.name
        assert hook or call.number == UNHOOKED or call.number not in OPERATIONS, call.name

        closes = call.name == "close"
        move = CompiledMove(
            frozenset([call.number]), Clause(None, ""), 0, ("s",), frozenset([0]), None, 0, closes
        )
        is_the_tracers = bool(list(kernel_obstacles(RuleSet(moves=(move,)))))
        assert is_the_tracers == (hook in (None, FEXIT_HOOK) and not closes), call.name
    assert not places
    assert f"`{name_of(UNHOOKED)}`" in MANUAL


def test_the_lsm_has_each_of_those_hooks():
    program = (CHECKOUT / "build/bpf/lsm.o").read_bytes()
    for number, hook in HOOKS.items():
        assert f"fexit/__x64_sys_{name_of(number)}\0".encode() in program
        assert hook == FEXIT_HOOK or f"lsm/{hook}\0".encode() in program
    assert b"sys_enter" not in program


def test_the_trusted_base_is_small_and_listed():
    shared = re.findall(r'#include "(core/.*)"', (LSM / "lsm.c").read_text())
    sources = {
        f.name: f.read_text() for f in [*LSM.glob("*.[ch]"), *(LSM.parent / n for n in shared)]
    }
    program = (CHECKOUT / "build/bpf/lsm.o").read_bytes()
    for header in LSM.parent.glob("core/*.h"):
        inline = re.finditer(r"^static inline .*?(\w+)\(.*?^}$", header.read_text(), re.S | re.M)
        if used := [found[0] for found in inline if f"\0{found[1]}\0".encode() in program]:
            sources[header.name] = "\n".join(used)
    assert "base.h" in sources
    code = re.sub(r"/\*.*?\*/|//.*?$", "", "".join(sources.values()), flags=re.S | re.M)
    assert len(re.findall(r"^(?!#include|#pragma) *\S", code, re.M)) < 1500
    assert [name for name in sources if f"{name}`" not in MANUAL] == []


@pytest.mark.parametrize(
    ("source", "meta", "obstacle"),
    [
        ("execv(a[1], a)", "allow: [{call: exec, path: /bin/true}]", None),
        ("execv(a[1], a)", 'allow: [{call: exec, path: "/bin/*"}]', "/usr/bin/* may be a script"),
        ("execv(a[1], a)", "allow: [{call: exec, path: $LAB/app.c}]", "app.c may be a script"),
        ('chmod("a/b", 0)', "require: {chmod: [path]}", None),
        ('chmod("a/..", 0)', "require: {chmod: [path]}", "where the constant a/.. leads"),
        ('open("a/..", 0)', "require: {open: [path]}", None),
        ("dup(0)", "states: [{name: n, moves: [{call: dup, limit: 1}]}]", "for a move on dup"),
    ],
)
def test_what_is_left_to_the_tracer(lab, source, meta, obstacle):
    _, hardened = lab.pair(f"int main(int count, char **a) {{ return {source}; }}", meta=meta)
    found = policy_of(hardened)["kernel_obstacles"]
    assert [obstacle in cause for cause in found] == [True] * bool(obstacle)
