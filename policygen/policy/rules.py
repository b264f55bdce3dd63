"""Deep rules with every name resolved: what the rewriter stores."""

from dataclasses import dataclass, field

from policygen.metapolicy.addresses import Network
from policygen.syscalls.operations import NO_ACCESS, NO_FAMILY, Access, Family

Span = tuple[int, int]  # of return addresses in the program, both ends included


@dataclass(frozen=True)
class Constant:
    """A path as the program's own code spells it."""

    text: str
    pattern: str = ""  # for the name that it leads to, where the spelling can't be relied on


@dataclass(frozen=True)
class Clause:
    target: str | Constant | Network | None  # a string is a pattern, and None is anything
    source: str
    families: Family = NO_FAMILY
    access: Access = NO_ACCESS
    callers: tuple[Span, ...] = ()  # empty for any
    is_explicit: bool = False  # an entry of the meta-policy
    only_lists: bool = False  # to Landlock, a directory otherwise includes its files


@dataclass(frozen=True)
class CompiledMove:
    numbers: frozenset[int]
    clause: Clause
    machine: int
    state_names: tuple[str, ...]  # the start first
    from_states: frozenset[int]
    to_state: int | None
    limit: int
    closes: bool


@dataclass(frozen=True)
class RuleNote:
    """One rule as `asc show` and `asc why` present it."""

    kind: str  # allow, constant, library, base or state
    call: str
    target: str
    access: str
    caller: str
    source: str
    enforced_by: str  # tracer or landlock


@dataclass(frozen=True)
class RuleSet:
    restricted: dict[Family, str] = field(default_factory=dict)  # by the tracer; file and line
    inspected: Family = NO_FAMILY
    landlocked: Family = NO_FAMILY
    tracked: frozenset[int] = frozenset()
    allowances: tuple[Clause, ...] = ()
    moves: tuple[CompiledMove, ...] = ()
    has_callers: bool = False
    # Only these are read back from a hardened file.
    notes: tuple[RuleNote, ...] = ()
    caller_names: dict[str, str] = field(default_factory=dict)  # by return address, as logged

    @property
    def needs_tracer(self) -> bool:
        return bool(self.inspected or self.moves)
