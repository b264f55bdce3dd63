"""Describes a policy's `children`, as JSON and as text, for `asc show`."""

from collections.abc import Iterator
from typing import Any

from policygen.policy import Policy
from policygen.policy.children import Children
from policygen.syscalls.symbolic import spell_all
from policygen.syscalls.table import BY_NUMBER, name_of


def _selector_values(children: Children, number: int) -> list[str]:
    spelled = spell_all(number, children.constraints(number))
    return [word for words in spelled.values() for word in words]


def describe(policy: Policy) -> dict[str, Any] | None:
    if not (children := policy.children):
        return None
    numbers = [n for n in BY_NUMBER if children.allows(n) and n not in policy.denied]
    return {
        "source": children.source,
        "itself": children.includes_itself,
        "programs": [
            {
                "path": child.path,
                "real_path": child.real_path or None,
                "interpreter_of": child.interpreter_of or None,
                "open": child.open_cause or None,
            }
            for child in children.programs
        ],
        "open": children.is_open,
        "syscalls": sorted(map(name_of, numbers)),
        "values": {name_of(n): words for n in numbers if (words := _selector_values(children, n))},
    }


def _program_line(program: dict[str, Any]) -> str:
    path, real_path = program["path"], program["real_path"]
    remarks = (
        "missing" if not real_path else f"-> {real_path}" if real_path != path else "",
        program["interpreter_of"] and f"(for {program['interpreter_of']})",
        program["open"] and f"(open: {program['open']})",
    )
    return " ".join(filter(None, (path, *remarks)))


def lines(report: dict[str, Any]) -> Iterator[str]:
    yield "children:"
    if report["itself"]:
        yield "  the program itself"
    yield from (f"  {_program_line(program)}" for program in report["programs"])
    if report["open"]:
        yield "  they may make any call that is not denied"


def call_words(report: dict[str, Any]) -> list[str]:
    """Spells each call of a closed bound, as in `socket(AF_UNIX)`."""
    values = {name: f"({'|'.join(words)})" for name, words in report["values"].items()}
    return [] if report["open"] else [name + values.get(name, "") for name in report["syscalls"]]
