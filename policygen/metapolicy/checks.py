"""Reads the meta-policy's `checks`, and the keys that say how they run."""

import os
import pwd
import shutil
from dataclasses import dataclass

from ruamel.yaml.nodes import Node

from policygen.limits import MAX_CHECKS, MAX_EPOCH, MAX_TIMEOUT, MAX_WORKERS
from policygen.metapolicy.document import Document
from policygen.metapolicy.patterns import check_pattern
from policygen.metapolicy.symlinks import LinkResolver

# Each kind of check has one key of its own, which says what it works with.
_OWN_KEYS = {"yara": "rules", "clamd": "socket", "command": "run", "secret": "file", "taint": "log"}
# These checks watch a replay of the program's instructions, at each store or branch. The others
# scan files.
_REPLAYED_AT = {"secret": "store", "taint": "branch"}
CHECK_KEYS = ("check", *_OWN_KEYS.values(), "when", "path", "timeout")
OCCASIONS = ("open", "close")

_CLAMD_SOCKET = "/run/clamav/clamd.ctl"
_TIMEOUT = 60
_EPOCH = 50
_NOBODY = 65534


@dataclass(frozen=True)
class Check:
    kind: str
    arguments: tuple[str, ...]  # the rules, the socket, the command or the secret's file
    occasions: tuple[str, ...]
    patterns: tuple[str, ...]
    timeout: int
    source: str  # a file and line

    @property
    def is_replayed(self) -> bool:
        return self.kind in _REPLAYED_AT


@dataclass(frozen=True)
class Checks:
    items: tuple[Check, ...]
    speculates: bool
    workers: int | None  # None means one for each core
    user: int
    group: int
    epoch: int  # in milliseconds

    @property
    def replays(self) -> bool:
        return any(check.is_replayed for check in self.items)

    @property
    def scans_opens(self) -> bool:
        return any("open" in check.occasions for check in self.items)


def _count(document: Document, node: Node, limit: int) -> int:
    text = document.word(node)
    if not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= limit):
        raise document.error(node, f"`{text}` is out of range", f"write a number from 1 to {limit}")
    return int(text)


def _file(document: Document, node: Node) -> str:
    """Returns an absolute path. A relative one counts from the meta-policy's directory."""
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
    if kind == "taint":
        always = "log" in keys and document.choice(keys["log"], ("ahead", "always")) == "always"
        return ("--log-always",) if always else ()
    if kind == "secret":
        return (_file(document, document.required(item, keys, "file", "token.bin")),)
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
    arguments = _arguments(document, item, keys, kind)
    timeout = _count(document, keys["timeout"], MAX_TIMEOUT) if "timeout" in keys else _TIMEOUT
    source = str(document.line(item))
    if kind in _REPLAYED_AT:
        for key in sorted(keys.keys() & {"when", "path"}):
            raise document.error(keys[key], f"`{key}` is for checks that scan files", "take it out")
        return Check(kind, arguments, (_REPLAYED_AT[kind],), (), timeout, source)
    written = document.one_or_more(keys["when"]) if "when" in keys else ()
    chosen = {document.choice(node, OCCASIONS) for node in written}
    return Check(
        kind,
        arguments,
        tuple(occasion for occasion in OCCASIONS if occasion in chosen or not chosen),
        _patterns(document, keys["path"]) if "path" in keys else ("/**",),
        timeout,
        source,
    )


def _identity(document: Document, node: Node) -> tuple[int, int]:
    name = document.text(node).strip()
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, ValueError) as error:
        raise document.error(node, f"there is no user `{name}`", "create it first") from error
    return entry.pw_uid, entry.pw_gid


def read_checks(document: Document, keys: dict[str, Node]) -> Checks | None:
    """Returns the checks, or None if there are none. `keys` are the document's top-level keys."""
    items = document.sequence(keys["checks"]) if "checks" in keys else []
    if len(items) > MAX_CHECKS:
        cause = f"there are more than {MAX_CHECKS} checks"
        raise document.error(items[MAX_CHECKS], cause, "give one check several paths")
    parsed = tuple(_check(document, item) for item in items)
    speculates, workers, user, group, epoch = True, None, _NOBODY, _NOBODY, _EPOCH
    if "speculate" in keys:
        speculates = document.choice(keys["speculate"], ("true", "false")) == "true"
    if "workers" in keys:
        workers = _count(document, keys["workers"], MAX_WORKERS)
    if "worker_user" in keys:
        user, group = _identity(document, keys["worker_user"])
    if "epoch" in keys:
        epoch = _count(document, keys["epoch"], MAX_EPOCH)
    checks = Checks(parsed, speculates, workers, user, group, epoch)
    if checks.replays and "protect" in keys and document.sequence(keys["protect"]):
        raise document.error(
            keys["protect"],
            "a replay would record these variables a second time",
            "take out either `protect`, or `check: secret` and `check: taint`",
        )
    return checks if items else None
