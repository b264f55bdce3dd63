"""Reports a deviation: both calls, the bytes that differ, and a rule that would accept them."""

import glob
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, zip_longest
from typing import Any

from asc.tandem.calls import Call, Field, quote
from asc.tandem.rules import MAY_BE_ACCEPTED, MAY_BE_LEFT_OUT, RESIZABLE

_CONTEXT = 16


@dataclass(frozen=True)
class Difference:
    argument: int
    old: Field | None
    new: Field | None

    @cached_property
    def offset(self) -> int | None:
        """The offset of the first differing byte, or None for numbers and absent fields."""
        if not (self.old and self.new) or (self.old.number, self.new.number) != (None, None):
            return None
        pairs = zip(self.old.content, self.new.content, strict=False)
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    @property
    def differs_only_in_size(self) -> bool:
        """Whether one program seems to read or write the same data in larger pieces."""
        if not (self.old and self.new):
            return False
        shorter = min(len(self.old.content), len(self.new.content))
        return self.old.kind == "room" or (self.old.kind == "data" and self.offset == shorter)

    def excerpt(self, field: Field | None) -> str:
        if field is None or self.offset is None:
            return str(field or "nothing")
        start = max(self.offset - _CONTEXT, 0)
        shown = field.content[start : self.offset + 2 * _CONTEXT]
        return (
            "..." * bool(start) + quote(shown) + "..." * (start + len(shown) < len(field.content))
        )


def _value(field: Field | None) -> str | None:
    """Returns a field as a rule would spell it, or None if a rule can't."""
    if field and field.kind == "string" and field.content.isascii() and field.content.strip():
        return json.dumps(glob.escape(field.content.decode()).replace("\\", "\\\\"))
    return str(field.number) if field and field.kind == "number" else None


@dataclass(frozen=True)
class Deviation:
    agreed: int  # The number of calls that matched before this one.
    thread: int
    live: str  # This is "old" or "new". The other program is called the second.
    old: Call | None
    new: Call | None
    obstacle: str | None  # A cause of the deviation that no rule can accept.
    comes_later: bool  # The live program makes the second's call too, but later.

    @staticmethod
    def from_json(report: dict[str, Any], live: str) -> "Deviation":
        first, second = (
            report[side] and Call.from_json(report[side]) for side in ("live", "second")
        )
        old, new = (first, second) if live == "old" else (second, first)
        return Deviation(
            report["agreed"],
            report["thread"],
            live,
            old,
            new,
            report.get("reason"),
            report.get("comes_later", False),
        )

    @property
    def second(self) -> str:
        return "new" if self.live == "old" else "old"

    @property
    def reason(self) -> str:
        if self.obstacle:
            return self.obstacle.replace("the second", f"the {self.second} program")
        return "their arguments differ" if self.differences else "they make different calls"

    @cached_property
    def differences(self) -> list[Difference]:
        """The first difference in each argument."""
        if not (self.old and self.new and self.old.number == self.new.number):
            return []
        found = []
        for position in sorted({*self.old.arguments, *self.new.arguments}):
            pairs = zip_longest(
                *(call.arguments.get(position, ()) for call in (self.old, self.new))
            )
            found += [Difference(position, *pair) for pair in pairs if pair[0] != pair[1]][:1]
        return found

    def _rules_for_arguments(self, call: Call) -> Iterator[str]:
        first, *others = differences = self.differences
        if call.number in RESIZABLE and first.differs_only_in_size and not others:
            yield f"{{resize: {call.name}, fd: {call.arguments[0][0].number}}}"
            return
        for difference in differences if call.number in MAY_BE_ACCEPTED else ():
            old, new = _value(difference.old), _value(difference.new)
            is_plain = old and new and len(call.arguments[difference.argument]) == 1
            values = f", old: {old}, new: {new}" if is_plain else ""
            yield f"{{accept: {call.name}, argument: {difference.argument}{values}}}"

    @property
    def rules(self) -> list[str]:
        if self.obstacle or not (self.old and self.new):
            return []
        if self.differences and not self.comes_later:
            return list(self._rules_for_arguments(self.old))
        side = self.live if self.comes_later else self.second
        call = self.old if side == "old" else self.new
        return [f"{{ignore: {call.name}, in: {side}}}"] if call.number in MAY_BE_LEFT_OUT else []

    def lines(self) -> Iterator[str]:
        yield f"asc: deviation in thread {self.thread}, after {self.agreed:,} calls: {self.reason}"
        for side, call in (("old", self.old), ("new", self.new)):
            label = f"{side} (live):" if side == self.live else f"{side}:"
            yield f"  {label:12}{call or 'no call'}"
        for difference in self.differences:
            place = "" if difference.offset is None else f", from byte {difference.offset:,}"
            yield f"  argument {difference.argument}{place}:"
            yield f"    old: {difference.excerpt(difference.old)}"
            yield f"    new: {difference.excerpt(difference.new)}"
        if self.rules:
            yield "  If that is intended, add under `rules:` in a file for --rules:"
        yield from (f"    - {rule}" for rule in self.rules)

    def as_json(self) -> dict[str, Any]:
        return {
            "thread": self.thread,
            "live": self.live,
            "reason": self.reason,
            "old": self.old and {"call": self.old.name, "text": str(self.old)},
            "new": self.new and {"call": self.new.name, "text": str(self.new)},
            "differences": [
                {
                    "argument": d.argument,
                    "offset": d.offset,
                    "old": d.excerpt(d.old),
                    "new": d.excerpt(d.new),
                }
                for d in self.differences
            ],
            "rules": self.rules,
        }
