"""Decides whether the LSM can enforce a policy's deep rules. If not, the tracer enforces all."""

import os
from collections.abc import Iterator

from policygen.metapolicy.patterns import literal
from policygen.phrases import listing
from policygen.policy.rules import CompiledMove, Constant, RuleSet
from policygen.syscalls.lsm_hooks import FEXIT_HOOK, HOOKS
from policygen.syscalls.operations import Access, Family
from policygen.syscalls.table import name_of


def _unseen_calls(move: CompiledMove) -> set[str]:
    """Returns the move's calls that no LSM hook sees in time.

    A hook that runs after the call suffices only for `close`, which is never refused.
    """
    too_late = () if move.closes and not move.clause.callers else (FEXIT_HOOK,)
    return {name_of(n) for n in move.numbers if HOOKS.get(n) in (None, *too_late)}


def _may_be_script(pattern: str) -> bool:
    if (path := literal(pattern)) is None:
        return True
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(4) != b"\x7fELF"
    except OSError:
        return True


def _scripts(rules: RuleSet) -> Iterator[str]:
    """Yields the exec targets that may be scripts.

    An interpreter opens its script again by name, and only the tracer can pin that name.
    """
    for clause in rules.allowances if Family.EXEC in rules.restricted else ():
        target = clause.target.pattern if isinstance(clause.target, Constant) else clause.target
        executes = clause.families & Family.EXEC and clause.access & Access.EXECUTE
        is_unknown = executes and not clause.has_no_scripts
        if is_unknown and isinstance(target, str) and _may_be_script(target):
            yield target


def needs_each_probe(rules: RuleSet) -> bool:
    """Says whether a probe that a preemptible kernel skips would change a verdict."""
    return bool(rules.tracked or rules.left_by_landlock() & Family.CONNECT)


def kernel_obstacles(rules: RuleSet) -> Iterator[str]:
    """Yields each reason why the LSM can't enforce these rules."""
    if calls := {name for move in rules.moves for name in _unseen_calls(move)}:
        yield f"the kernel has no hook for a move on {listing(calls, shown=3)}"
    if nameless := {
        clause.target.text
        for clause in rules.allowances
        if isinstance(clause.target, Constant)
        and not clause.target.pattern
        and clause.families & ~(Family.OPEN | Family.EXEC)
    }:
        yield f"the kernel can't tell where the constant {listing(nameless, shown=3)} leads"
    if scripts := set(_scripts(rules)):
        yield f"{listing(scripts, shown=3)} may be a script, whose name could be swapped after exec"
