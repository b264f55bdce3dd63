"""The places that ask for a path or an address, and what the analysis knows of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

from policygen.arch.values import UNKNOWN
from policygen.facts.known_libraries import PATH_FUNCTIONS
from policygen.program.grants import Grants
from policygen.program.loading import Loading
from policygen.program.modules import Module, ProcessImage
from policygen.program.reachability import Reachability
from policygen.program.usage import Usage
from policygen.rules.backward_slices import Knowledge, Point, Tracker, Trail
from policygen.syscalls.operations import OPERATIONS, Family
from policygen.syscalls.table import NUMBERS

_MAX_WRAPPERS = 12


class Naming(Enum):
    """How the meta-policy refers to a place."""

    FUNCTION = auto()
    CALL = auto()


@dataclass
class Origin:
    point: Point
    family: Family
    # Where the stack shows it. Empty if nothing there tells it from other places.
    returns: frozenset[int]
    through_pointer: bool = False  # it stands for callers that the analysis can't list
    numbers: set[int] = field(default_factory=set)
    callees: set[str] = field(default_factory=set)
    outer: set[Point] = field(default_factory=set)  # that give it the value, if it is a wrapper
    knowledge: Knowledge = field(default_factory=Knowledge)


@dataclass(frozen=True)
class Analysis:
    image: ProcessImage
    reach: Reachability
    loading: Loading
    grants: Grants

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.image, self.reach, self.loading)


class OriginFinder:
    """As a rule, an origin is the program's own call into a library.

    A function that only passes on its argument is a wrapper. Its callers are origins in its place
    if the meta-policy must mean one of them, or in a static program, whose libc is all wrappers.
    """

    def __init__(
        self,
        analysis: Analysis,
        naming: Callable[[Point], Naming | None],
        can_unwind: Callable[[Point], bool],
    ) -> None:
        self._analysis, self._naming, self._can_unwind = analysis, naming, can_unwind
        self._program, self._reach = analysis.image.program, analysis.reach
        self._tracker = Tracker(analysis.reach)
        self._origins: dict[tuple[Point, Family], Origin] = {}
        self._stops: set[Point] = set()
        self._direct: set[tuple[int, Family]] = set()  # functions that call a library themselves
        self._outermost: dict[Trail, tuple[frozenset[Trail], frozenset[Point]]] = {}
        self.wrappers: set[Point] = set()

    def find(self, families: Family, by_caller: Family) -> list[Origin]:
        arrivals = self._cross_libraries(list(self._starts(families)), by_caller)
        self._direct = {(t.point.start, OPERATIONS[t.number].family) for t in arrivals}
        # The verifier passes a frame or it doesn't, whichever call it is looking at.
        while True:
            self._outermost.clear()
            results = [self._through_wrappers(trail, 0) for trail in arrivals]
            ends = {trail for trails, _ in results for trail in trails}
            self.wrappers = {point for _, points in results for point in points}
            if not (both := self.wrappers & {trail.point for trail in ends}):
                break
            self._stops |= both
        for trail in ends:
            origin = self._origin(trail, self._returns(trail.point))
            self._tracker.note_all(trail, origin.knowledge)
            if trail.is_passed_on:
                origin.outer |= {outer.point for outer, _ in self._tracker.upward(trail)}
        order = {module: index for index, module in enumerate(self._analysis.image.modules)}
        return sorted(
            self._origins.values(), key=lambda o: (order[o.point.module], o.point.address, o.family)
        )

    def _is_system(self, module: Module) -> bool:
        """What these open by themselves is in base.yaml and libc_files.py."""
        return self._analysis.usage.is_system(module)

    def _starts(self, families: Family) -> Iterator[Trail]:
        wanted = [number for number, o in OPERATIONS.items() if o.family & families]
        for module, grants in self._analysis.grants.by_module.items():
            for grant in grants:
                function = module.facts.function_at(grant.site - 1)
                for number in wanted if function else ():
                    if function and grant.number in (number, None):
                        yield from self._tracker.from_site(module, function, grant.site, number)
        for name, path_function in PATH_FUNCTIONS.items():
            definitions = self._analysis.image.definitions_of(name)
            for place in definitions if NUMBERS[path_function.call] in wanted else ():
                for reference in self._reach.references.get(place, ()):
                    if not self._is_system(reference.module):
                        yield from self._tracker.from_path_function(reference, name, path_function)

    def _cross_libraries(self, pending: list[Trail], by_caller: Family) -> set[Trail]:
        """Returns the trails as they arrive in the program, and notes those that end on the way."""
        arrivals, seen = set(), set(pending)
        while pending:
            trail = pending.pop()
            module = trail.point.module
            if module is self._program:
                arrivals.add(trail)
                continue
            if not self._is_system(module):
                arrivals.update(self._end_in_library(trail, by_caller))
            for entry in self._tracker.entries(trail):
                if self._has_unknown_callers(module, entry):
                    lost = replace(trail, point=Point(module, trail.point.start, entry, None))
                    origin = self._origin(lost, frozenset())
                    origin.through_pointer = True
                    origin.knowledge.add(None, trail.needed_access)
            fresh = {outer for outer, _ in self._tracker.upward(trail)} - seen
            pending += fresh
            seen |= fresh
        return arrivals

    def _has_unknown_callers(self, module: Module, entry: int) -> bool:
        if not self._is_system(module):
            return self._tracker.is_pointed_to(module, entry)
        return (module, entry) in self._reach.shared or any(
            not self._is_system(reference.module) and self._tracker.takes_pointer(reference)
            for reference in self._reach.references.get((module, entry), ())
        )

    def _end_in_library(self, trail: Trail, by_caller: Family) -> list[Trail]:
        """A value that a library makes up is bound to the program's calls that lead there."""
        own = Knowledge()
        self._tracker.note_own(trail, own)
        calls = []
        if own.open_access and OPERATIONS[trail.number].family & by_caller:
            calls = [
                replace(trail, point=point, value=UNKNOWN, access=own.open_access, callee=callee)
                for point, callee in self._calls_leading_to(trail.point)
            ]
        if own.constants or (own.open_access and not calls):
            knowledge = self._origin(trail, frozenset()).knowledge
            self._tracker.note_own(trail, knowledge)
            if calls:
                knowledge.open_access &= ~own.open_access
        return calls

    def _calls_leading_to(self, point: Point) -> Iterator[tuple[Point, str]]:
        pending, seen = [(point.module, point.function)], {(point.module, point.start)}
        for module, function in pending:
            for entry in function.entries:
                for reference in self._reach.references.get((module, entry), ()):
                    place = (reference.module, reference.function.start)
                    if reference.module is self._program:
                        name = str(reference.target).partition("@")[0]
                        yield from ((call, name) for call, _ in self._tracker.calls(reference))
                    elif reference.is_call and place not in seen:
                        seen.add(place)
                        pending.append((reference.module, reference.function))

    def _through_wrappers(
        self, trail: Trail, depth: int
    ) -> tuple[frozenset[Trail], frozenset[Point]]:
        """The trails at the origins, and the wrappers' calls between here and there."""
        if trail not in self._outermost:
            self._outermost[trail] = (frozenset([trail]), frozenset())  # also for recursion
            outers = list(self._tracker.upward(trail)) if self._may_pass(trail, depth) else []
            if outers and not any(transfer.keeps_frame for _, transfer in outers):
                results = [self._through_wrappers(outer, depth + 1) for outer, _ in outers]
                ends = frozenset(end for trails, _ in results for end in trails)
                passed = frozenset([trail.point]).union(*(points for _, points in results))
                if not self._analysis.image.loader or any(map(self._is_meant, ends)):
                    self._outermost[trail] = (ends, passed)
        return self._outermost[trail]

    def _is_meant(self, trail: Trail) -> bool:
        """A function's name means its own calls, and those of its wrappers only if it has none."""
        has_own = (trail.point.start, OPERATIONS[trail.number].family) in self._direct
        naming = self._naming(trail.point)
        return naming == Naming.CALL or (naming == Naming.FUNCTION and not has_own)

    def _may_pass(self, trail: Trail, depth: int) -> bool:
        point, entries = trail.point, self._tracker.entries(trail)
        return (
            trail.is_passed_on
            and depth < _MAX_WRAPPERS
            and point not in self._stops
            and not self._naming(point)
            and not any(self._tracker.is_pointed_to(point.module, entry) for entry in entries)
            and all(
                reference.module is self._program
                for entry in entries
                for reference in self._reach.references.get((point.module, entry), ())
            )
            and (point.returns_to is None or self._can_unwind(point))
        )

    def _returns(self, point: Point) -> frozenset[int]:
        """After a jump, the stack shows only the call of the function that jumped."""
        found, pending = set(), [point]
        for step in pending:
            if step.returns_to is not None:
                found.add(step.returns_to)
                continue
            for entry in step.function.entries:
                references = self._reach.references.get((step.module, entry), [])
                if self._tracker.is_pointed_to(step.module, entry) or any(
                    reference.module is not self._program for reference in references
                ):
                    return frozenset()
                calls = (call for r in references for call, _ in self._tracker.calls(r))
                pending += [call for call in calls if call not in pending]
        return frozenset(found)

    def _origin(self, trail: Trail, returns: frozenset[int]) -> Origin:
        family = OPERATIONS[trail.number].family
        origin = self._origins.setdefault(
            (trail.point, family), Origin(trail.point, family, returns)
        )
        origin.numbers.add(trail.number)
        origin.callees |= {trail.callee} - {""}
        return origin
