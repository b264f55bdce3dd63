"""A policy's checks as the records of its table, and back from its notes."""

from typing import Any

from policygen.checks import Check, Checks
from rewriter import format as stored
from rewriter.native import SCANNER_NAME
from rewriter.rule_records import Strings


def command_of(check: Check) -> tuple[str, ...]:
    is_built_in = check.kind != "command"
    return (SCANNER_NAME, check.kind, *check.arguments) if is_built_in else check.arguments


def _record(check: Check, strings: Strings) -> stored.Check:
    def add_list(words: tuple[str, ...]) -> int:
        return strings.add("".join(f"{word}\0" for word in words))

    return stored.Check(
        command=add_list(command_of(check)),
        patterns=add_list(check.patterns),
        equipment=strings.add("" if check.kind == "command" else check.arguments[0]),
        source=strings.add(check.source),
        occasions=sum(stored.Occasion[occasion.upper()] for occasion in check.occasions),
        timeout=check.timeout,
    )


def check_records(checks: Checks | None, strings: Strings) -> list[bytes]:
    return [bytes(_record(check, strings)) for check in checks.items] if checks else []


def pool_fields(checks: Checks | None) -> dict[str, int]:
    """The header's."""
    if not checks:
        return {}
    return {
        "check_count": len(checks.items),
        "worker_count": checks.workers or 0,
        "worker_user": checks.user,
        "worker_group": checks.group,
    }


def checks_from_notes(notes: list[Any]) -> Checks:
    def words(values: Any) -> tuple[str, ...]:
        return tuple(map(str, values))

    items, speculates, workers, user, group = notes
    checks = (
        Check(str(kind), words(arguments), words(when), words(patterns), int(timeout), str(source))
        for kind, arguments, when, patterns, timeout, source in items
    )
    return Checks(tuple(checks), bool(speculates), workers and int(workers), int(user), int(group))
