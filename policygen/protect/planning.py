"""Decides what is protected, and adds that to the policy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from policygen.arch.detours import Timing
from policygen.errors import AscError
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.protect import FUNCTION_POINTERS, ProtectEntry
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.protection import Covered, Initial, Patches, Plan, Protection, Use
from policygen.program.grants import Grants
from policygen.program.loading import Loading
from policygen.program.modules import Module, ProcessImage
from policygen.protect.accesses import MARKED, cover_entry, marked_uses
from policygen.protect.coverage import WORD, AccessFinder, Coverage, Reason
from policygen.protect.function_pointers import find_function_pointers
from policygen.protect.placement import StubPlacer, debug_slot, misses_a_store, obstacle_to_stubs

_HOLDING = "it holds sensitive calls until the access log has been checked"


def _initial(finder: AccessFinder, coverages: list[Coverage]) -> Iterator[Initial]:
    """Yields the memory whose content at the program's start counts as correctly stored."""
    extents = {c.variable.extent for c in coverages if c.variable.extent is not None}
    loads = {u.site for c in coverages if c.variable.extent is None for u in c.uses if u.loads}
    for data in finder.layout.writable if loads else ():
        for address, site, operand, _ in finder.uses_of(data).accesses:
            if address and site in loads:
                extents.add(range(address, address + operand.size))
    for extent in sorted(filter(finder.layout.is_variable, extents), key=lambda e: e.start):
        yield from _as_relocated(finder, extent)


def _as_relocated(finder: AccessFinder, extent: range) -> Iterator[Initial]:
    """Splits an extent at the pointers that will be relocated after admission.

    That happens only in a program without a loader, which relocates itself.
    """
    start, linkage = extent.start, finder.linkage
    for place in () if finder.program.elf.interpreter else range(start - WORD + 1, extent.stop):
        if isinstance(target := linkage.pointers.get(place), int):
            yield Initial(range(start, max(start, place)))
            start = place + WORD
            # An IFUNC resolver's choice is unknown, so that word is trusted at its first load.
            if target not in linkage.initialisers and place % WORD == 0:
                yield Initial(range(place, start), target)
    yield Initial(range(start, max(start, extent.stop)))


def _summary(coverage: Coverage) -> Covered:
    name, extent = coverage.variable
    return Covered(
        name,
        extent.start if extent else None,
        len(extent) if extent else None,
        sum(use.loads for use in coverage.uses),
        sum(use.stores for use in coverage.uses),
    )


class _Planner:
    def __init__(self, image: ProcessImage, loading: Loading, placer: StubPlacer) -> None:
        self._image, self._placer, self._finder = image, placer, AccessFinder(image, loading)
        self._left_out: Counter[Reason] = Counter()
        self.warnings: list[str] = []

    def _named(self, entry: ProtectEntry) -> Iterator[Coverage]:
        for coverage in cover_entry(self._finder, entry):
            if coverage.risk:
                self.warnings.append(
                    f"{entry.name} is protected, but {coverage.risk.explanation}; a correct store "
                    f"through a pointer would then be taken for corruption"
                )
            if places := listing(set(coverage.ambiguous_stores), shown=3):
                self.warnings.append(
                    f"the store at {places} runs from the address of {entry.name}, and counts as "
                    f"its own; if it is meant for the data before it, an overflow there is missed"
                )
            if not any(use.loads for use in coverage.uses):
                self.warnings.append(f"no load of {entry.name} is seen, so nothing checks it")
            yield coverage

    def _function_pointers(self, besides: list[Coverage]) -> Iterator[Coverage]:
        """Yields the function pointers that can be protected soundly, and counts the others."""
        named = [coverage.variable.extent or range(0) for coverage in besides]
        for extent in find_function_pointers(self._image, self._finder):
            if any(extent.start in other for other in named):
                continue
            if reason := self._finder.has_escaped(extent):
                self._left_out[reason] += 1
                continue
            name = self._finder.layout.name_of(extent.start)
            coverage = self._finder.cover(name, extent)
            if coverage.risk:
                self._left_out[coverage.risk.reason] += 1
            elif not any(use.loads for use in coverage.uses):
                self._left_out[Reason.UNUSED] += 1
            else:
                yield coverage

    def _place(
        self, needed: list[Coverage], optional: list[Coverage]
    ) -> tuple[Patches, list[Coverage]]:
        """Places the stubs, and drops each optional variable that has a store without one.

        Dropping a variable moves the jumps of others, so the placement then runs again.
        """
        uses = [use for coverage in (*needed, *optional) for use in coverage.uses]
        patches = self._placer.place(self._image.program, list(dict.fromkeys(uses)))
        kept = [coverage for coverage in optional if not misses_a_store(coverage, patches)]
        if len(kept) == len(optional):
            return patches, [*needed, *optional]
        self._left_out[Reason.UNPATCHABLE] += len(optional) - len(kept)
        return self._place(needed, kept)

    def plan(self, meta: MetaPolicy, marked: dict[Module, list[Use]]) -> Protection:
        program, placer = self._image.program, self._placer
        entries = [entry for entry in meta.protect if entry.symbol != FUNCTION_POINTERS]
        needed = [coverage for entry in entries for coverage in self._named(entry)]
        needed += [Coverage(MARKED, marked[program], [])] if marked[program] else []
        optional = list(self._function_pointers(needed)) if len(entries) < len(meta.protect) else []
        patches, coverages = self._place(needed, optional)
        for coverage in coverages:
            placer.account_for(coverage, patches)
        left_out = {reason.value: count for reason, count in self._left_out.most_common()}
        if not coverages and not any(marked.values()):
            return Protection((), left_out, hook_count=0, holds_calls=False)

        libraries = tuple(placer.place_in_libraries(marked))
        plan = Plan(
            patches,
            libraries,
            tuple(initial for initial in _initial(self._finder, coverages) if initial.extent),
            debug_slot(program.elf),
            program.instrumenter.uses_spare_segment(),
        )
        coverages += (Coverage(MARKED, list(own.uses), []) for own in libraries if own.uses)
        hooks = (hook for own in (patches, *libraries) for hook in own.hooks)
        return Protection(
            variables=tuple(map(_summary, coverages)),
            left_out=left_out,
            hook_count=sum(hook.timing != Timing.AFTER_FORK for hook in hooks),
            holds_calls=meta.holds_calls or any(placer.unhooked.values()),
            plan=plan,
        )


def with_protection(
    policy: Policy, meta: MetaPolicy, image: ProcessImage, loading: Loading, grants: Grants
) -> Policy:
    """Adds a plan for protected variables to the policy, if the program has any."""
    marked = {module: list(marked_uses(module)) for module in image.modules}
    if not meta.protect and not any(marked.values()):
        return policy
    if obstacle := obstacle_to_stubs(image.program):
        raise AscError(
            obstacle, "take `protect` out of the meta-policy, and asc_trace.h out of use"
        )
    placer = StubPlacer(image, grants)
    planner = _Planner(image, loading, placer)
    protection = planner.plan(meta, marked)

    warnings = [*planner.warnings, *placer.warnings]
    if not protection.variables:
        warnings.append("no function pointer can be covered soundly, so nothing is protected")
    if protection.holds_calls and not meta.holds_calls:
        warnings.append(
            f"{placer.why_unhooked()}, so a tracer holds each sensitive call, which is slower"
        )
    reasons = (_HOLDING,) if protection.holds_calls else ()
    return replace(
        policy,
        protection=protection,
        warnings=(*policy.warnings, *warnings),
        tracer_reasons=(*policy.tracer_reasons, *reasons),
        tracer_reasons_beside_kernel=(*policy.tracer_reasons_beside_kernel, *reasons),
    )
