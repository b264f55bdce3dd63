"""Converts a policy's checks into table records, and reads them back from the table's notes."""

from typing import Any

from policygen.metapolicy.checks import Check, Checks
from rewriter import format as stored
from rewriter.format import octets
from rewriter.native import SCANNER_NAME, TRANSLATOR_NAME
from rewriter.table.rules import Strings
from rewriter.table.secret_fingerprints import fingerprint_of


def command_of(check: Check) -> tuple[str, ...]:
    if check.is_replayed:
        return (TRANSLATOR_NAME, *(check.arguments if check.kind == "taint" else ()))
    is_built_in = check.kind != "command"
    return (SCANNER_NAME, check.kind, *check.arguments) if is_built_in else check.arguments


def helpers_for(checks: Checks | None) -> set[str]:
    """Returns the helper programs that the store has to hold for these checks."""
    built_in = (check for check in (checks.items if checks else ()) if check.kind != "command")
    return {command_of(check)[0] for check in built_in}


def _record(check: Check, epoch: int, strings: Strings) -> stored.Check:
    def add_list(words: tuple[str, ...]) -> int:
        return strings.add("".join(f"{word}\0" for word in words))

    record = stored.Check(
        command=add_list(command_of(check)),
        patterns=add_list(check.patterns),
        resource=strings.add(check.arguments[0] if check.kind in ("yara", "clamd") else ""),
        source=strings.add(check.source),
        occasions=sum(stored.Occasion[occasion.upper()] for occasion in check.occasions),
        timeout=check.timeout,
        epoch=epoch,
    )
    if check.kind == "secret":
        known = fingerprint_of(check)
        record.hint, record.key, record.digest = known.hint, octets(known.key), octets(known.digest)
    return record


def check_records(checks: Checks | None, strings: Strings) -> list[bytes]:
    return [bytes(_record(each, checks.epoch, strings)) for each in checks.items] if checks else []


def pool_fields(checks: Checks | None) -> dict[str, int]:
    """Returns the fields of the table's header that describe the checks and their workers."""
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

    items, speculates, workers, user, group, epoch = notes
    checks = (
        Check(str(kind), words(arguments), words(when), words(patterns), int(timeout), str(source))
        for kind, arguments, when, patterns, timeout, source in items
    )
    return Checks(
        tuple(checks), bool(speculates), workers and int(workers), int(user), int(group), int(epoch)
    )
