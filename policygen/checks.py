"""The meta-policy's `checks`, and the keys that say how they run."""

import os
import pwd
import shutil
from dataclasses import dataclass

from ruamel.yaml.nodes import Node

from policygen.document import Document
from policygen.limits import MAX_CHECKS, MAX_TIMEOUT, MAX_WORKERS
from policygen.rules.links import LinkResolver
from policygen.rules.patterns import check_pattern

# Each kind of check has one key of its own, which says what it works with.
_OWN_KEYS = {"yara": "rules", "clamd": "socket", "command": "run"}
CHECK_KEYS = ("check", *_OWN_KEYS.values(), "when", "path", "timeout")
OCCASIONS = ("open", "close")

_CLAMD_SOCKET = "/run/clamav/clamd.ctl"
_TIMEOUT = 60
_NOBODY = 65534


@dataclass(frozen=True)
class Check:
    kind: str
    arguments: tuple[str, ...]  # the rules, the socket or the command
    occasions: tuple[str, ...]
    patterns: tuple[str, ...]
    timeout: int
    source: str  # a file and line


@dataclass(frozen=True)
class Checks:
    items: tuple[Check, ...]
    speculates: bool
    workers: int | None  # None for one on each core
    user: int
    group: int

    @property
    def needs_scanner(self) -> bool:
        return any(check.kind != "command" for check in self.items)

    @property
    def scans_opens(self) -> bool:
        return any("open" in check.occasions for check in self.items)


def _count(document: Document, node: Node, limit: int) -> int:
    text = document.word(node)
    if not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= limit):
        raise document.error(node, f"`{text}` is out of range", f"write a number from 1 to {limit}")
    return int(text)


def _file(document: Document, node: Node) -> str:
    return os.path.abspath(document.path.parent / document.text(node))


def _command(document: Document, node: Node) -> tuple[str, ...]:
    first, *others = document.one_or_more(node)
    name = document.text(first)
    program = _file(document, first) if "/" in name else shutil.which(name)
    if not program:
        remedy = "give its path, and write arguments as a list: [program, argument]"
        raise document.error(first, f"there is no program `{name}`", remedy)
    return os.path.abspath(program), *map(document.text, others)


def _arguments(document: Document, item: Node, keys: dict[str, Node], kind: str) -> tuple[str, ...]:
    for other, key in _OWN_KEYS.items():
        if other != kind and key in keys:
            raise document.error(keys[key], f"`{key}` is for `check: {other}`", "take it out")
    if kind == "command":
        return _command(document, document.required(item, keys, "run", "[/path/to/program]"))
    if kind == "yara":
        return (_file(document, document.required(item, keys, "rules", "mail.yar")),)
    return (_file(document, keys["socket"]) if "socket" in keys else _CLAMD_SOCKET,)


def _patterns(document: Document, node: Node) -> tuple[str, ...]:
    links, patterns = LinkResolver(writable=()), []
    for item in document.one_or_more(node):
        line = document.line(item)
        patterns += links.resolve(check_pattern(document.text(item), line), line)
    return tuple(patterns)


def _check(document: Document, item: Node) -> Check:
    keys = document.mapping(item, CHECK_KEYS)
    kind = document.choice(document.required(item, keys, "check", "yara"), list(_OWN_KEYS))
    written = document.one_or_more(keys["when"]) if "when" in keys else ()
    chosen = {document.choice(node, OCCASIONS) for node in written}
    return Check(
        kind,
        _arguments(document, item, keys, kind),
        tuple(occasion for occasion in OCCASIONS if occasion in chosen or not chosen),
        _patterns(document, keys["path"]) if "path" in keys else ("/**",),
        _count(document, keys["timeout"], MAX_TIMEOUT) if "timeout" in keys else _TIMEOUT,
        str(document.line(item)),
    )


def _identity(document: Document, node: Node) -> tuple[int, int]:
    name = document.text(node).strip()
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, ValueError) as error:
        raise document.error(node, f"there is no user `{name}`", "create it first") from error
    return entry.pw_uid, entry.pw_gid


def read_checks(document: Document, keys: dict[str, Node]) -> Checks | None:
    """`keys` are those at the document's top."""
    items = document.sequence(keys["checks"]) if "checks" in keys else []
    if len(items) > MAX_CHECKS:
        cause = f"there are more than {MAX_CHECKS} checks"
        raise document.error(items[MAX_CHECKS], cause, "give one check several paths")
    checks = Checks(
        tuple(_check(document, item) for item in items),
        "speculate" not in keys or document.choice(keys["speculate"], ("true", "false")) == "true",
        _count(document, keys["workers"], MAX_WORKERS) if "workers" in keys else None,
        *(_identity(document, keys["worker_user"]) if "worker_user" in keys else (_NOBODY,) * 2),
    )
    return checks if items else None
