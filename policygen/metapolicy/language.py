"""Parses a whole meta-policy, and finds the meta-policies that asc ships."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml.nodes import Node

from policygen.metapolicy.checks import Checks, read_checks
from policygen.metapolicy.children import ChildList, read_children
from policygen.metapolicy.document import Document, Line, suggestion
from policygen.metapolicy.entries import Entry, Requirement, read_entries, read_requirements
from policygen.metapolicy.libraries import Libraries, read_libraries, read_symbols
from policygen.metapolicy.name_services import read_name_services
from policygen.metapolicy.protect import ProtectEntry, read_protect_entries
from policygen.metapolicy.states import Machine, read_machines
from policygen.syscalls.io_uring import RING_CALLS
from policygen.syscalls.operations import NO_FAMILY, Family, numbers_in
from policygen.syscalls.table import FAMILIES, NUMBERS, name_of

META_VERSION = 1
KEYS = (
    *("version", "require", "deny", "allow", "on_violation", "on_stale", "paths"),
    *("libraries", "symbols", "name_services", "states", "protect", "sensitive_calls"),
    *("checks", "speculate", "workers", "worker_user", "epoch", "children"),
    *("site_checks", "io_uring", "signals"),
)
_DENIABLE = {"xattr": numbers_in(Family.XATTR), **FAMILIES}
# The shipped meta-policies lie inside `policygen` in a wheel, and at the top of a checkout.
_PACKAGED = Path(__file__).parents[1] / "meta-policies"
SHIPPED = _PACKAGED if _PACKAGED.is_dir() else _PACKAGED.parent.with_name(_PACKAGED.name)


@dataclass(frozen=True)
class MetaPolicy:
    denied: dict[int, str] = field(default_factory=dict)  # number -> file and line
    kills_denied: bool = False
    # This is `on_stale`. None means yes for a packaged program, and no for any other.
    numbers_when_stale: bool | None = None
    libraries: Libraries = field(default_factory=Libraries)
    symbols: tuple[str, ...] = ()  # the names that it may look up, besides those that asc finds
    name_services: tuple[str, ...] | None = None  # None means all that are installed
    warnings: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    entries: tuple[Entry, ...] = ()
    machines: tuple[Machine, ...] = ()
    children: ChildList | None = None  # None lets a child make any call
    landlock: Line | None = None  # the line of `paths: landlock`, if there is one
    # A meta-policy that an older asc has stored leaves only files to Landlock, and no other back
    # end checks its metadata calls. Its service may forbid the tracer that those would need.
    full_landlock: bool = True
    own_signals: Line | None = None  # the line of `signals: own`, if there is one
    protect: tuple[ProtectEntry, ...] = ()
    holds_calls: bool = False  # `sensitive_calls: held`
    checks: Checks | None = None
    frequent_by_number: bool = False  # `site_checks: critical`
    io_uring: Line | None = None  # the line of `io_uring: allow`, if there is one
    document: Document | None = None

    @property
    def restrictions(self) -> list[Requirement | Entry]:
        return [*self.requirements, *self.entries]

    @property
    def restricted(self) -> dict[Family, Line]:
        """Each family that needs an allowance, with the first line that says so."""
        return {f: item.line for item in reversed(self.restrictions) for f in item.families}

    @property
    def restricted_families(self) -> Family:
        return Family(sum(self.restricted))

    @property
    def needs_caller(self) -> Family:
        """The families for which `require` asks for a caller."""
        families = NO_FAMILY
        for requirement in self.requirements:
            families |= requirement.families if requirement.binds_caller else NO_FAMILY
        return families


def _denied(document: Document, node: Node) -> dict[int, str]:
    denied: dict[int, str] = {}
    for item in document.sequence(node):
        name = document.word(item)
        if name not in _DENIABLE and name not in NUMBERS:
            raise document.error(
                item,
                f"`{name}` is no system call and no family of calls",
                suggestion(name, [*_DENIABLE, *NUMBERS], "`asc show` lists a program's calls"),
            )
        for number in _DENIABLE.get(name) or [NUMBERS[name]]:
            denied.setdefault(number, str(document.line(item)))
    return denied


def _essential_calls(families: Family) -> frozenset[int]:
    """Returns the calls that, if all are denied, leave a rule for these families useless."""
    if families & Family.CONNECT:
        return frozenset((NUMBERS["socket"], NUMBERS["connect"]))
    return numbers_in(families & Family.OPEN or families)


def _check_entries(meta: MetaPolicy, may_have_holes: bool) -> None:
    holes = [entry for entry in meta.entries if entry.is_hole]
    if holes and not may_have_holes:
        others = f", and {len(holes) - 1} more" if len(holes) > 1 else ""
        raise holes[0].line.error(
            f"this hole is not filled{others},",
            "write what it may use, or `none`, or let `asc learn` fill the file",
        )
    for entry in meta.entries:
        needed = _essential_calls(entry.families)
        if entry.allows_something and needed <= meta.denied.keys():
            line = meta.denied[min(needed)]
            raise entry.line.error(
                f"this rule can never match, since {line} denies `{entry.call}`,",
                "take out one of the two",
            )


def _check_children(meta: MetaPolicy) -> None:
    if meta.children and meta.children.paths and FAMILIES["exec"] <= meta.denied.keys():
        raise meta.children.line.error(
            f"no child can ever run, since {meta.denied[NUMBERS['execve']]} denies `exec`,",
            "take out one of the two",
        )


def _defeated_by_rings(meta: MetaPolicy) -> Iterator[str]:
    """Names the parts of a meta-policy that a program could get round with an io_uring."""
    for number in sorted(RING_CALLS & meta.denied.keys()):
        yield f"the denial of {name_of(number)} at {meta.denied[number]}"
    # Even a rule for exec counts. A ring can rename files, and its madvise can take away the
    # buffer from which the kernel reads a checked path.
    for line in meta.restricted.values():
        yield f"the rule at {line}"
    for move in (move for machine in meta.machines for move in machine.moves):
        if move.numbers & RING_CALLS or move.inspects:
            yield f"the move at {move.line}"
    # A ring's output waits for no verdict, and with IORING_SETUP_SQPOLL it needs no call at all.
    if meta.checks:
        yield "`checks`"


def _check_io_uring(meta: MetaPolicy) -> None:
    if not meta.io_uring:
        return
    if denied := FAMILIES["io_uring"] & meta.denied.keys():
        cause = f"{meta.denied[min(denied)]} denies io_uring, which is allowed"
        raise meta.io_uring.error(cause, "take out one of the two")
    if defeated := next(_defeated_by_rings(meta), None):
        raise meta.io_uring.error(
            f"a ring would get round {defeated},",
            "take out one of the two; most programs do without io_uring if it fails with ENOSYS",
        )


def parse_meta_policy(
    document: Document, may_have_holes: bool = False, is_stored: bool = False
) -> MetaPolicy:
    """Parses a meta-policy. `is_stored` says that it is shipped, or from an earlier install."""
    keys = document.mapping(document.root, KEYS)
    version = document.required(document.root, keys, "version", str(META_VERSION))
    if document.text(version) != str(META_VERSION):
        raise document.error(
            version, "this version is unknown", f"write {META_VERSION}, or upgrade asc"
        )

    def is_set_to(key: str, default: str, other: str) -> bool:
        return key in keys and document.choice(keys[key], (default, other)) == other

    warnings: list[str] = []
    meta = MetaPolicy(
        denied=_denied(document, keys["deny"]) if "deny" in keys else {},
        kills_denied=is_set_to("on_violation", "errno", "kill"),
        numbers_when_stale=is_set_to("on_stale", "refuse", "numbers-only")
        if "on_stale" in keys
        else None,
        libraries=read_libraries(document, keys["libraries"], warnings, is_stored)
        if "libraries" in keys
        else Libraries(),
        symbols=read_symbols(document, keys["symbols"]) if "symbols" in keys else (),
        name_services=read_name_services(document, keys["name_services"])
        if "name_services" in keys
        else None,
        requirements=read_requirements(document, keys["require"]) if "require" in keys else (),
        entries=read_entries(document, keys["allow"], warnings, is_stored)
        if "allow" in keys
        else (),
        machines=read_machines(document, keys["states"], warnings) if "states" in keys else (),
        landlock=document.line(keys["paths"]) if is_set_to("paths", "exact", "landlock") else None,
        children=read_children(document, keys["children"], is_stored)
        if "children" in keys
        else None,
        own_signals=document.line(keys["signals"]) if is_set_to("signals", "any", "own") else None,
        protect=read_protect_entries(document, keys["protect"]) if "protect" in keys else (),
        holds_calls=is_set_to("sensitive_calls", "hooked", "held"),
        checks=read_checks(document, keys),
        frequent_by_number=is_set_to("site_checks", "all", "critical"),
        io_uring=document.line(keys["io_uring"])
        if is_set_to("io_uring", "refuse", "allow")
        else None,
        warnings=tuple(warnings),
        document=document,
    )
    _check_io_uring(meta)
    _check_children(meta)
    _check_entries(meta, may_have_holes)
    return meta


def shipped_policy(path: Path) -> Path | None:
    """Returns the shipped meta-policy that a bare name such as `nginx` stands for, or None.

    A file of that name in the working directory takes precedence, unless it is executable.
    """
    shipped = SHIPPED / f"{path}.yaml"
    is_text_here = os.path.isfile(path) and not os.access(path, os.X_OK)
    is_name = len(path.parts) == 1 and os.path.isfile(shipped) and not is_text_here
    return shipped.resolve() if is_name else None


def read_meta_policy(path: Path) -> MetaPolicy:
    shipped = shipped_policy(path)
    return parse_meta_policy(Document(shipped or path), is_stored=bool(shipped))
