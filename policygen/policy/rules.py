"""The compiled deep rules, with every name resolved, as the rewriter stores them."""

from dataclasses import dataclass, field

from policygen.host import landlock_abi
from policygen.landlock_abi import Abi
from policygen.metapolicy.addresses import Network
from policygen.syscalls.operations import NO_ACCESS, NO_FAMILY, Access, Family

DEEP_RULES = "it has path, address or state rules"
OWN_SIGNALS = "Landlock takes `signals: own` only from Linux 6.12 on"

Span = tuple[int, int]  # a range of return addresses in the program, both ends included


@dataclass(frozen=True)
class Constant:
    """A path as the program's own code spells it."""

    text: str
    pattern: str = ""  # matches the resolved path, where the spelling can't be relied on


@dataclass(frozen=True)
class Clause:
    """A target, with the calls, the access and the callers for which it matches."""

    target: str | Constant | Network | None  # a string is a pattern, and None is anything
    source: str
    families: Family = NO_FAMILY
    access: Access = NO_ACCESS
    callers: tuple[Span, ...] = ()  # empty for any
    is_explicit: bool = False  # it comes from an entry of the meta-policy
    is_expected: bool = False  # that entry's file exists now, so a start reports if it has gone
    # The directory may only be listed. Landlock would otherwise allow its files too.
    only_lists: bool = False
    has_no_scripts: bool = False  # each file that it lets a program execute is an ELF file


@dataclass(frozen=True)
class CompiledMove:
    """One transition of a state machine."""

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

    kind: str  # allow, constant, library, service, base or state
    call: str
    target: str
    access: str
    caller: str
    source: str
    enforced_by: str  # tracer or landlock


@dataclass(frozen=True)
class RuleSet:
    # What the tracer or ascd restricts on the oldest kernel, each family with its rule's line.
    restricted: dict[Family, str] = field(default_factory=dict)
    inspected: Family = NO_FAMILY  # the families whose paths or addresses must be read
    landlocked: Family = NO_FAMILY  # the families that Landlock enforces on the newest kernel
    # Landlock takes each of these from the tracer, if the kernel has at least this ABI.
    first_abis: dict[Family, int] = field(default_factory=dict)
    closed: Family = NO_FAMILY  # Landlock's guard filter refuses these, unless Landlock takes them.
    sources: dict[Family, str] = field(default_factory=dict)  # like `restricted`, for any back end
    own_signals: str = ""  # the file and line of `signals: own`
    tracked: frozenset[int] = frozenset()  # the calls that a state machine watches
    allowances: tuple[Clause, ...] = ()
    moves: tuple[CompiledMove, ...] = ()
    has_callers: bool = False
    # Only these are read back from a hardened file.
    notes: tuple[RuleNote, ...] = ()
    caller_names: dict[str, str] = field(default_factory=dict)  # by return address, as logged

    @property
    def needs_tracer(self) -> bool:
        """Whether any deep rule is left for the tracer or ascd, even on the newest kernel."""
        return bool(self.restricted.keys() - self.first_abis.keys() or self.tracked)

    def taken_by_landlock(self) -> Family:
        """Returns the families that Landlock enforces on this host."""
        too_new = (family for family, abi in self.first_abis.items() if abi > landlock_abi())
        return self.landlocked & ~Family(sum(too_new))

    @property
    def asks_for_landlock(self) -> bool:
        """Whether each start calls Landlock, if only to learn that it is too old."""
        return bool(self.landlocked or self.own_signals)

    def uses_landlock(self) -> bool:
        """Whether this host's Landlock enforces any of the rules."""
        return bool(self.taken_by_landlock() or (self.own_signals and landlock_abi() >= Abi.SCOPES))

    def left_by_landlock(self) -> Family:
        """Returns the families that the tracer or ascd restricts on this host."""
        return Family(sum(self.restricted)) & ~self.taken_by_landlock()

    @property
    def is_guarded(self) -> bool:
        """Whether the tracer or ascd reads paths or addresses here, and refuses the bypasses."""
        return bool(self.inspected and (self.tracked or self.left_by_landlock()))

    def left_for_tracer(self, beside_kernel: bool) -> list[str]:
        """Returns why the rules need the tracer, once this host's Landlock has taken its share.

        With `beside_kernel`, ascd takes its share too. This mirrors the runtime's
        `rules_left_by_landlock`, and also suits a policy that was read from a hardened file.
        """
        has_deep_rules = (self.left_by_landlock() or self.tracked) and not beside_kernel
        traces_signals = self.own_signals and landlock_abi() < Abi.SCOPES
        return [
            *([DEEP_RULES] if has_deep_rules else ()),
            *([OWN_SIGNALS] if traces_signals else ()),
        ]
