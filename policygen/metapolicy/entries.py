"""Reads the meta-policy's `require` and `allow`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from policygen.errors import AscError
from policygen.metapolicy.addresses import Network, UnknownHostError, read_address
from policygen.metapolicy.document import Document, Line, suggestion
from policygen.metapolicy.patterns import check_pattern
from policygen.metapolicy.symlinks import LinkResolver
from policygen.syscalls.operations import (
    FILES,
    MOVERS,
    NO_ACCESS,
    OPERATIONS,
    SOCKETS,
    Access,
    Family,
)
from policygen.syscalls.table import BY_NUMBER, FAMILIES, NUMBERS

HOLE = "FILL-IN"
NOTHING = "none"
ENTRY_KEYS = ("call", "path", "address", "access", "caller")

# A call stands for its family, since libc chooses among the variants as it likes.
CALLS = {BY_NUMBER[number].name: operation.family for number, operation in OPERATIONS.items()}
CALLS |= {str(family.name).lower(): family for family in Family} | {"network": SOCKETS}
CALLS = {name: FILES if family == Family.OPEN else family for name, family in CALLS.items()}

Targets = tuple[str | Network, ...]  # a string is a pattern


@dataclass(frozen=True)
class Requirement:
    families: Family
    binds_caller: bool
    line: Line


@dataclass(frozen=True)
class Entry:
    """One path or address for one family of calls. An item of `allow` may give several."""

    call: str
    families: Family
    access: Access
    written: str  # the path or address as the file spells it
    targets: Targets
    caller: str | None
    line: Line
    node: Node = field(compare=False)  # the whole item of `allow`
    value_node: Node = field(compare=False)
    is_own_file: bool = False  # It names the hardened program, which may not have been written yet.

    @property
    def is_hole(self) -> bool:
        return self.written == HOLE or self.caller == HOLE

    @property
    def allows_something(self) -> bool:
        return bool(self.targets)


def value_key(families: Family) -> str:
    return "address" if families & SOCKETS else "path"


def read_call(document: Document, node: Node) -> Family:
    name = document.word(node)
    if name in CALLS:
        return CALLS[name]
    if name in NUMBERS and "path" in BY_NUMBER[NUMBERS[name]].arguments:
        cause = f"`{name}` only looks at a path, or is refused once there are rules"
        raise document.error(node, cause, "take it out, or put it under `deny`")
    if name in NUMBERS or name in FAMILIES:
        cause = f"`{name}` takes no path and no address"
        raise document.error(node, cause, "use `deny` or `states` for it")
    remedy = suggestion(name, CALLS, "rules are for open, exec, connect and bind")
    raise document.error(node, f"`{name}` is no system call and no family of calls", remedy)


def read_requirements(document: Document, node: Node) -> tuple[Requirement, ...]:
    if not isinstance(node, MappingNode):
        raise document.error(node, "expected `call: [what]` lines", "write `open: [path]`")
    requirements, seen = [], set()
    for key, value in node.value:
        families = read_call(document, key)
        if document.word(key) in seen:
            raise document.error(key, f"`{document.word(key)}` appears twice", "merge the two")
        seen.add(document.word(key))
        choices = (value_key(families), "caller")
        words = [document.choice(item, choices) for item in document.one_or_more(value)]
        requirements.append(Requirement(families, "caller" in words, document.line(key)))
    return tuple(requirements)


def read_access(document: Document, node: Node, families: Family) -> Access:
    if families & SOCKETS:
        raise document.error(node, "an address has no kinds of access", "take out `access`")
    choices: tuple[str, ...] = ("read", "write", "execute")
    if families != FILES:
        choices = ("execute",) if families == Family.EXEC else ("write",)
    access = NO_ACCESS
    for item in document.one_or_more(node):
        access |= Access[document.choice(item, choices).upper()]
    return access


def read_targets(document: Document, node: Node, families: Family, warnings: list[str]) -> Targets:
    text, line = document.text(node), document.line(node)
    found = read_address(text, line, warnings) if families & SOCKETS else check_pattern(text, line)
    return (found,) if isinstance(found, str) else found


def target_node(document: Document, keys: dict[str, Node], families: Family) -> Node | None:
    """Returns the node under a rule's `path` or `address`, or None if it has neither."""
    if "address" in keys and not families & SOCKETS:
        cause = "this rule can never match, since its call takes no address,"
        raise document.error(keys["address"], cause, "write `path`, or `call: connect`")
    if "address" in keys and "path" in keys:
        raise document.error(keys["path"], "a rule has a path or an address", "make it two rules")
    return keys.get("address") or keys.get("path")


def _written(document: Document, node: Node) -> str:
    """Returns a value's text, or HOLE or NOTHING for any spelling of those."""
    is_blank = isinstance(node, ScalarNode) and node.value in ("", "~", "null")
    word = HOLE.lower() if is_blank else document.word(node)
    return {HOLE.lower(): HOLE, NOTHING: NOTHING}.get(word) or document.text(node)


def _default_access(families: Family) -> Access:
    defaults = {FILES: Access.READ, Family.EXEC: Access.EXECUTE}
    return Access.REACH if families & SOCKETS else defaults.get(families, Access.WRITE)


def _entry_targets(
    document: Document, node: Node, families: Family, warnings: list[str], is_stored: bool
) -> Targets:
    if _written(document, node) in (HOLE, NOTHING):
        return ()
    try:
        return read_targets(document, node, families, warnings)
    except UnknownHostError:
        if not is_stored:
            raise
        warnings.append(
            f"{document.line(node)}: {document.text(node)} has no address now, so it allows none "
            f"until the program is hardened again"
        )
        return ()


def _read_entry(
    document: Document, item: Node, warnings: list[str], is_stored: bool
) -> list[Entry]:
    keys = document.mapping(item, ENTRY_KEYS)
    caller = document.text(keys["caller"]).strip() if "caller" in keys else None
    entries: list[Entry] = []
    for call in document.one_or_more(document.required(item, keys, "call", "open")):
        families = read_call(document, call)
        values = target_node(document, keys, families) or document.required(
            item, keys, value_key(families), '"*:*"' if families & SOCKETS else '"/**"'
        )
        access = _default_access(families)
        if "access" in keys:
            access = read_access(document, keys["access"], families)
        parts = {families: access}
        if families == FILES and access & Access.EXECUTE:
            parts = {FILES: access & ~Access.EXECUTE, Family.EXEC: Access.EXECUTE}
        for node in document.one_or_more(values):
            written = _written(document, node)
            targets = _entry_targets(document, node, families, warnings, is_stored)
            name, line = document.word(call), replace(document.line(node), is_stored=is_stored)
            entries += (
                Entry(
                    name, family, part, written, targets if part else (), caller, line, item, node
                )
                for family, part in parts.items()
            )
    return entries


def _distrusted_links(entries: Sequence[Entry]) -> Iterator[str]:
    """Warns of each symlink that would be an error in an entry that is not stored."""
    patterns = [(e, target) for e in entries for target in e.targets if isinstance(target, str)]
    links = LinkResolver(p for e, p in patterns if e.families & MOVERS and e.access & Access.WRITE)
    for entry, pattern in patterns:
        try:
            links.resolve(pattern, replace(entry.line, is_stored=False))
        except AscError as error:
            yield f"{error.cause}, so nothing behind it is allowed; {error.remedy}"


def read_entries(
    document: Document, node: Node, warnings: list[str], is_stored: bool
) -> tuple[Entry, ...]:
    is_blank = isinstance(node, ScalarNode) and not node.value
    items = [] if is_blank else document.sequence(node)
    entries = tuple(e for item in items for e in _read_entry(document, item, warnings, is_stored))
    warnings += _distrusted_links(entries) if is_stored else ()
    return entries
