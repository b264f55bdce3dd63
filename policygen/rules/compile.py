"""Compiles a meta-policy and a program's analysis into the rules that the table holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from policygen.arch.unwinding import Frame
from policygen.limits import MAX_MOVES
from policygen.metapolicy.entries import Entry
from policygen.metapolicy.holes import Hole
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.sensitive import why_sensitive
from policygen.metapolicy.states import Machine, Move
from policygen.phrases import listing
from policygen.policy.rules import Clause, CompiledMove, RuleNote, RuleSet
from policygen.policy.services import ServicePaths
from policygen.program.modules import Module
from policygen.rules.allowances import Allowances, link_resolver
from policygen.rules.callers import Callers
from policygen.rules.frames import Frames
from policygen.rules.holes import find_holes
from policygen.rules.landlock_share import landlock_share
from policygen.rules.origins import Analysis, Origin, OriginFinder
from policygen.syscalls.operations import (
    MOVERS,
    NO_FAMILY,
    Family,
    access_words,
    families_of,
    numbers_in,
)
from policygen.syscalls.table import BY_NUMBER, NUMBERS

_CLONES = frozenset((NUMBERS["clone"], NUMBERS["clone3"]))
_CLOSERS = frozenset(NUMBERS[name] for name in ("close", "close_range", "dup2", "dup3"))


@dataclass
class Compilation:
    """The compiled rules, with what templates and `asc learn` need to know about their origins."""

    callers: Callers
    rules: RuleSet = field(default_factory=RuleSet)
    frames: dict[Module, tuple[Frame, ...]] = field(default_factory=dict)
    origins: list[Origin] = field(default_factory=list)
    holes: list[Hole] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _watched_by(move: Move) -> frozenset[int]:
    """Returns the system calls that have to be observed in order to notice this move."""
    if move.closes and move.targets:
        return _CLOSERS
    return move.numbers | (_CLONES if NUMBERS["fork"] in move.numbers else set())


def _move_note(machine: Machine, move: Move) -> RuleNote:
    states = f"{' or '.join(move.from_states) or 'any state'} -> {move.to_state or 'the same'}"
    limit = f", at most {move.limit} times" if move.limit else ""
    call, access = f"{machine.name}: {states}{limit}: {move.call}", access_words(move.access)
    return RuleNote(
        "state", call, move.written, ", ".join(access), move.caller or "", str(move.line), "tracer"
    )


def _signal_notes(meta: MetaPolicy) -> Iterator[RuleNote]:
    if meta.own_signals:
        yield RuleNote(
            "allow", "kill", "its own processes", "", "", str(meta.own_signals), "landlock"
        )


class _Compiler:
    def __init__(self, meta: MetaPolicy, analysis: Analysis, service: ServicePaths | None) -> None:
        self._meta, self._analysis, self._service = meta, analysis, service
        self._moves = [move for machine in meta.machines for move in machine.moves]
        self._result = Compilation(Callers(analysis.image.program, analysis.reach))
        self._share = landlock_share(meta, analysis)
        # A service's unused plug-ins name files such as /etc/shadow, and learning finds a real use.
        self._with_sensitive = not service
        self._shell_starts: set[str] = set()

    def run(self) -> Compilation:
        meta, result, share = self._meta, self._result, self._share
        self._find_origins()
        allowances = Allowances(meta, share)
        for entry in meta.entries:
            if not entry.is_hole:
                allowances.add_entry(entry, self._spans(entry, entry.families))
        allowances.add_base(self._analysis.image)
        if self._service:
            may_execute = NUMBERS["execve"] not in meta.denied
            allowances.add_service(self._service, self._analysis.image, may_execute)
        for origin in result.origins:
            # The program's own code can't add to a list of `children`.
            if origin.family == Family.EXEC and meta.children:
                continue
            if origin.family in meta.restricted and not origin.numbers <= meta.denied.keys():
                self._add_constants(allowances, origin)
        result.warnings += allowances.add_libc_files(self._analysis, self._with_sensitive)
        seen = [o for o in result.origins if not o.family & share.unchecked]
        result.holes = find_holes(meta, seen, result.callers, self._analysis)

        restricted = {
            f: str(line) for f, line in meta.restricted.items() if share.may_need_tracer(f)
        }
        inspected = Family(sum({*restricted, *(f for move in self._moves for f in move.inspects)}))
        moves = [_move_note(machine, move) for machine in meta.machines for move in machine.moves]
        result.rules = RuleSet(
            restricted=restricted,
            # A link or a rename could redirect a checked path, so those calls are inspected too.
            inspected=inspected and inspected | MOVERS,
            landlocked=share.landlocked,
            first_abis=share.first_abis,
            closed=share.closed,
            sources={f: str(line) for f, line in meta.restricted.items() if f not in share.free},
            own_signals=str(meta.own_signals or ""),
            tracked=frozenset(number for move in self._moves for number in _watched_by(move)),
            allowances=tuple(allowances.clauses),
            moves=tuple(self._compile_moves()),
            has_callers=bool(result.frames),
            notes=(*moves, *_signal_notes(meta), *dict.fromkeys(allowances.notes)),
            caller_names={
                hex(address): result.callers.name_of(origin.point)
                for origin in result.origins
                for address in (origin.returns if result.frames else ())
            },
        )
        result.warnings += self._warnings()
        return result

    def _add_constants(self, allowances: Allowances, origin: Origin) -> None:
        is_bound = origin.family & self._meta.needs_caller and origin.returns
        caller = self._result.callers.name_of(origin.point) if is_bound else None
        for text, access in allowances.add_constants(origin, caller, self._with_sensitive).items():
            origin.values.add(None, access)
            self._result.warnings.append(
                f"its own code names {text}, which Landlock can't express and will refuse; allow "
                f"its directory, or use `paths: exact`"
            )
        if origin.callees & {"system", "popen"}:
            self._shell_starts.add(origin.point.module.describe(origin.point.address))

    def _find_origins(self) -> None:
        meta, result = self._meta, self._result
        by_caller, numbers = meta.needs_caller, set(numbers_in(meta.needs_caller))
        items: list[Entry | Move] = [*meta.entries, *self._moves]
        for item in items:
            if item.caller and not (isinstance(item, Entry) and item.is_hole):
                result.callers.declare(item.caller, item.line)
                by_caller |= item.families if isinstance(item, Entry) else families_of(item.numbers)
                numbers |= numbers_in(item.families) if isinstance(item, Entry) else item.numbers

        frames = Frames(self._analysis)
        finder = OriginFinder(
            self._analysis, result.callers.named_as, lambda at: not numbers or bool(frames.at(at))
        )
        result.origins = finder.find(meta.restricted_families | by_caller, by_caller)
        result.callers.label_origins(result.origins)
        if numbers:
            result.frames = frames.for_calls(numbers, finder.wrappers)

    def _spans(self, item: Entry | Move, families: Family) -> tuple[tuple[int, int], ...]:
        if not item.caller or (isinstance(item, Entry) and not item.allows_something):
            return ()
        result = self._result
        return result.callers.spans(
            item.caller, families, result.origins, item.line, result.warnings
        )

    def _compile_moves(self) -> Iterator[CompiledMove]:
        links, count = link_resolver(self._meta), 0
        for index, machine in enumerate(self._meta.machines):
            for move in machine.moves:
                targets = [
                    found
                    for target in move.targets
                    for found in (
                        links.resolve(target, move.line) if isinstance(target, str) else [target]
                    )
                ]
                if move.limit and len(targets) > 1:
                    cause = "a limit counts the uses of one path or address, and this has several,"
                    raise move.line.error(cause, "write one pattern, with no symlink in it")
                count += len(targets) or 1
                if count > MAX_MOVES:
                    cause = f"a policy has at most {MAX_MOVES} moves, one for each path or address,"
                    raise move.line.error(cause, "use one pattern or network for several")
                source = f"{move.line} ({machine.name})"
                spans = self._spans(move, families_of(move.numbers))
                for target in targets or (None,):
                    yield CompiledMove(
                        frozenset() if move.closes and target else move.numbers,
                        Clause(target, source, NO_FAMILY, move.access, spans),
                        index,
                        machine.states,
                        frozenset(map(machine.states.index, move.from_states or machine.states)),
                        machine.states.index(move.to_state) if move.to_state else None,
                        move.limit,
                        move.closes,
                    )

    def _warnings(self) -> Iterator[str]:
        analysis, rules = self._analysis, self._result.rules
        named = {grant.number for grants in analysis.grants.by_module.values() for grant in grants}
        allowed = {n for n in BY_NUMBER if n in named or None in named} - self._meta.denied.keys()
        yield from self._share.warnings
        if self._shell_starts:
            yield (
                f"it starts a shell at {listing(self._shell_starts, shown=2)}, and each program "
                f"that the shell runs needs an `exec` entry"
            )
        kills_connect = self._meta.kills_denied and Family.CONNECT in rules.restricted
        if kills_connect and analysis.usage.uses("getaddrinfo"):
            yield (
                "getaddrinfo connects to each of a name's addresses to sort them, and one that no "
                "rule allows kills the program; allow them all, or write `on_violation: errno`"
            )
        for move in self._moves:
            if not _watched_by(move) & allowed:
                yield f"{move.line}: the program never calls `{move.call}`, so this move is idle"
        for note in rules.notes:
            if note.kind != "constant":
                continue
            if reason := why_sensitive(note.target, "write" in note.access):
                yield f"its own code names {note.target}, so it may use it: {reason}"
        if relative := {
            n.target for n in rules.notes if n.kind == "constant" and n.target[0] != "/"
        }:
            yield (
                f"its own code names {', '.join(sorted(relative)[:4])} without a directory, so "
                f"it may use such a name in whichever directory it changes to"
            )


def compile_rules(
    meta: MetaPolicy, analysis: Analysis, service: ServicePaths | None = None
) -> Compilation:
    if not (meta.restricted or meta.machines or meta.own_signals):
        return Compilation(Callers(analysis.image.program, analysis.reach))
    return _Compiler(meta, analysis, service).run()
