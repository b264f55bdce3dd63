"""Turns the logged refusals of one meta-policy into suggestions in its file."""

import os
from collections.abc import Iterable
from pathlib import Path

from asc.explain.audit_events import observation_in
from asc.explain.service_events import hardened_file, service_of
from asc.install.learn import Learned, read_for_learning, save_learned
from asc.store.history import History
from asc.store.log import Event, is_unconfirmed
from asc.store.programs import read_hardened
from policygen.errors import AscError
from policygen.learning.observations import read_run
from policygen.learning.suggestions import suggest
from policygen.metapolicy.language import parse_meta_policy

# A flood could otherwise bury the administrator's own entries, and take the file over its limit.
_MOST_TARGETS = 100
_LONGEST_TARGET = 512


def _is_about(event: Event, path: Path) -> bool:
    source = (event["source"] or "").rpartition(":")[0]
    # The sender has chosen the source, but not the unit.
    if service := service_of(event):
        source = str(service.policy)
    return bool(source) and "\0" not in source and os.path.realpath(source) == str(path.resolve())


def _caller_names(events: Iterable[Event]) -> dict[str, str]:
    names: dict[str, str] = {}
    for event in {str(event["program"]): event for event in events if event["caller"]}.values():
        try:
            names |= read_hardened(hardened_file(event)).policy.rules.caller_names
        except (AscError, ValueError):
            continue  # The program is gone, so its entries get no caller.
    return names


def learn_from_log(path: Path, history: History) -> Learned:
    """Takes all events of the history's unit, or else those that name the meta-policy."""
    if not os.path.lexists(path):
        raise AscError(f"there is no {path}", "name the meta-policy that has refused the calls")
    document = read_for_learning(path, "")
    meta = parse_meta_policy(document, may_have_holes=True)
    events = [
        event
        for event in history.read()
        if not is_unconfirmed(event) and (history.unit or _is_about(event, path))
    ]
    targets = list(dict.fromkeys(event["target"] for event in reversed(events)))
    latest = set([each for each in targets if len(each or "") <= _LONGEST_TARGET][:_MOST_TARGETS])
    events = [event for event in events if event["target"] in latest]
    names = _caller_names(events)
    by_landlock = [observation_in(event, meta.restricted_families) for event in events]
    others = (event for event, seen in zip(events, by_landlock, strict=True) if not seen)
    run = read_run(
        others, meta.restricted_families, meta.needs_caller, lambda at: names.get(hex(at))
    )
    run.observations.update(filter(None, by_landlock))
    suggestions = suggest(document, run)
    if suggestions.added:
        save_learned(path, suggestions.text)
    if len(targets) > len(latest):
        suggestions.warnings.append(
            f"{len(targets) - len(latest):,} targets were left out, as too long or as older than "
            f"the latest {_MOST_TARGETS}; `asc log` lists them"
        )
    if not events:
        suggestions.warnings.append(
            history.nothing_found() if history.unit else f"no logged refusal names {path}"
        )
    return Learned(path, document.content, suggestions.text, suggestions.warnings, False)
