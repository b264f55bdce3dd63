"""Reads the YAML file of `--rules`, and translates it into options for asc-tandem."""

import errno
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ruamel.yaml.nodes import MappingNode, Node

from policygen.metapolicy.document import Document, suggestion
from policygen.syscalls.call_types import Pointer, signature
from policygen.syscalls.operations import NO_ARGUMENT, OPERATIONS
from policygen.syscalls.table import BY_NUMBER, NUMBERS, SYSCALLS, Syscall

RULES_VERSION = 1
SIDES = ("old", "new")
_FILTERS = ("fd", "path", "data")
_KEYS = {
    "ignore": ("in", "result", *_FILTERS),
    "accept": ("argument", *SIDES, *_FILTERS),
    "resize": ("fd",),
    "reorder": _FILTERS,
}
_MAX_RULES = 1000


def _numbers(names: str) -> frozenset[int]:
    return frozenset(NUMBERS[name] for name in names.split())


# All other calls create, replace or end a thread or its memory, so both programs must make them.
MAY_BE_LEFT_OUT = _numbers("rt_sigaction rt_sigprocmask sigaltstack") | {
    call.number for call in SYSCALLS if call.role == "answered"
}
MAY_BE_ACCEPTED = MAY_BE_LEFT_OUT | _numbers("execve execveat exit exit_group chdir fchdir")
RESIZABLE = _numbers("read readv recvfrom write writev sendto")
_ALLOWED = {"accept": MAY_BE_ACCEPTED, "resize": RESIZABLE}

# A rule for one of these calls also covers its variants, since libc may use any of them.
_VARIANTS = {
    "open": "openat",
    "stat": "newfstatat statx",
    "fstat": "newfstatat statx",
    "lstat": "newfstatat statx",
    "access": "faccessat faccessat2",
    "read": "readv",
    "write": "writev",
}


def _position(call: Syscall, name: str) -> int | None:
    """Returns the position of the argument that a rule calls `name`, if this call has one."""
    if name == "flags":
        flags = OPERATIONS[call.number].flags if call.number in OPERATIONS else NO_ARGUMENT
        return None if flags == NO_ARGUMENT else flags
    if name == "data":
        is_data = [
            isinstance(t, Pointer) and bool(re.match("data|iovec", t.element))
            for t in signature(call)
        ]
        return is_data.index(True) if True in is_data else None
    if name in call.arguments and name in _FILTERS:
        return call.arguments.index(name)
    return int(name) if name in map(str, range(len(call.arguments))) else None


@dataclass(frozen=True)
class _Rule:
    document: Document
    node: Node
    kind: str
    keys: dict[str, Node]
    live: str

    def _side(self, name: str) -> int:
        """Returns 0 for the live program, and 1 for the other."""
        return int(name != self.live)

    def _arguments(self) -> list[str]:
        if self.kind != "accept":
            return []
        nodes = self.document.one_or_more(
            self.document.required(self.node, self.keys, "argument", "path")
        )
        if len(nodes) > 1 and self.keys.keys() & SIDES:
            raise self.document.error(
                self.node, "`old` and `new` are for one argument", "make it several rules"
            )
        return [self.document.word(node) for node in nodes]

    def calls(self) -> Iterator[Syscall]:
        """Yields the calls that the rule names, and the variants that it can apply to."""
        needed = [*self._arguments(), *(key for key in _FILTERS if key in self.keys)]
        for node in self.document.one_or_more(self.keys[self.kind]):
            if (name := self.document.word(node)) not in NUMBERS:
                remedy = suggestion(name, NUMBERS, "use the name that the report shows")
                raise self.document.error(node, f"`{name}` is not a system call", remedy)
            if NUMBERS[name] not in _ALLOWED.get(self.kind, MAY_BE_LEFT_OUT):
                is_compared = BY_NUMBER[NUMBERS[name]].role not in ("private", "withheld")
                cause = (
                    f"`{self.kind}` doesn't apply to {name}"
                    if is_compared
                    else f"{name} is never compared"
                )
                raise self.document.error(node, cause, "take it out")
            # A numbered argument can mean something else in a variant, so such a rule has no
            # variants.
            variants = "" if any(map(str.isdecimal, needed)) else _VARIANTS.get(name, "")
            calls = [BY_NUMBER[NUMBERS[word]] for word in (name, *variants.split())]
            if missing := [word for word in needed if _position(calls[0], word) is None]:
                remedy = "write fd, path, data, flags or a position from 0, as the call has them"
                raise self.document.error(node, f"{name} has no argument `{missing[0]}`", remedy)
            yield from (c for c in calls if all(_position(c, word) is not None for word in needed))

    def _integer(self, node: Node) -> int:
        text = self.document.text(node).strip()
        if text.upper().lstrip("-") in errno.errorcode.values():
            return -int(getattr(errno, text.upper().lstrip("-")))
        if not re.fullmatch(r"-?(0|[1-9][0-9]{0,17}|0x[0-9a-fA-F]{1,15})", text):
            raise self.document.error(
                node, f"`{text}` is not a number", "write it as 3, 0x80 or ENOENT"
            )
        return int(text, 0)

    def _value(self, call: Syscall, position: int, node: Node) -> str:
        is_number = signature(call)[position] in ("int", "fd", "long")
        return str(self._integer(node)) if is_number else self.document.text(node)

    def _conditions(self, call: Syscall) -> Iterator[str]:
        named = [(side, key, key) for key in _FILTERS if key in self.keys for side in SIDES]
        named += [(side, self._arguments()[0], side) for side in SIDES if side in self.keys]
        for side, argument, key in named:
            position = _position(call, argument) or 0
            yield from (
                "-c",
                f"{self._side(side)} {position} {self._value(call, position, self.keys[key])}",
            )

    def _details(self, call: Syscall, index: int) -> list[int]:
        """Returns the operand of each `-r` option.

        That is a mask of arguments for `accept`, a side for `ignore`, and otherwise the rule's
        index.
        """
        if self.kind == "accept":
            return [sum({1 << (_position(call, name) or 0) for name in self._arguments()})]
        if self.kind != "ignore":
            return [index]
        sides = self.document.one_or_more(self.keys["in"]) if "in" in self.keys else ()
        return [self._side(self.document.choice(node, SIDES)) for node in sides] or [0, 1]

    def options(self, index: int) -> Iterator[str]:
        letter = {"ignore": "i", "accept": "a", "resize": "s", "reorder": "o"}[self.kind]
        result = f" {self._integer(self.keys['result'])}" if "result" in self.keys else ""
        for call in self.calls():
            for detail in self._details(call, index):
                yield from (
                    "-r",
                    f"{letter} {call.number} {detail}{result}",
                    *self._conditions(call),
                )


def _rule(document: Document, node: Node, live: str) -> _Rule:
    words = [document.word(key) for key, _ in node.value] if isinstance(node, MappingNode) else []
    kinds = [word for word in _KEYS if word in words]
    if len(kinds) != 1:
        remedy = suggestion(
            words[0] if words else "", _KEYS.keys() - set(kinds), "write `{ignore: fstat, in: new}`"
        )
        raise document.error(node, f"a rule needs exactly one of {', '.join(_KEYS)}", remedy)
    return _Rule(document, node, kinds[0], document.mapping(node, (*kinds, *_KEYS[kinds[0]])), live)


def rule_options(path: Path, live: str) -> list[str]:
    """Returns the options for the rules in `path`. `live` is "old" or "new"."""
    document = Document(path)
    keys = document.mapping(document.root, ("version", "rules"))
    if "version" in keys and document.text(keys["version"]) != str(RULES_VERSION):
        remedy = f"write {RULES_VERSION}, or upgrade asc"
        raise document.error(keys["version"], "this version is unknown", remedy)
    nodes = document.sequence(document.required(document.root, keys, "rules", "[]"))
    if len(nodes) > _MAX_RULES:
        raise document.error(
            nodes[_MAX_RULES], f"there are more than {_MAX_RULES} rules", "use patterns"
        )
    return [word for i, node in enumerate(nodes) for word in _rule(document, node, live).options(i)]
