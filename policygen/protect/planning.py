"""Decides what is protected, and adds that to the policy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from policygen.arch.detours import Timing
from policygen.errors import AscError
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.protect import FUNCTION_POINTERS, Wish
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.protection import Covered, Initial, Patches, Plan, Protection, Use
from policygen.program.grants import Grants
from policygen.program.loading import Loading
from policygen.program.modules import Module, ProcessImage
from policygen.protect.accesses import MARKED, cover_wish, marked_uses
from policygen.protect.coverage import WORD, Coverage, Reason, Surveyor
from policygen.protect.function_pointers import find_function_pointers
from policygen.protect.placement import Fitter, debug_slot, misses_a_store, obstacle_to_stubs


def _initial(surveyor: Surveyor, coverages: list[Coverage]) -> Iterator[Initial]:
    extents = {c.variable.extent for c in coverages if c.variable.extent is not None}
    loads = {u.site for c in coverages if c.variable.extent is None for u in c.uses if u.loads}
    for data in surveyor.layout.writable if loads else ():
        for address, site, operand, _ in surveyor.uses_of(data).accesses:
            if address and site in loads:
                extents.add(range(address, address + operand.size))
    for extent in sorted(filter(surveyor.layout.is_variable, extents), key=lambda e: e.start):
        yield from _as_relocated(surveyor, extent)


def _as_relocated(surveyor: Surveyor, extent: range) -> Iterator[Initial]:
    """Without a loader, the program's own code relocates it after admission."""
    start, linkage = extent.start, surveyor.linkage
    for place in () if surveyor.program.elf.interpreter else range(start - WORD + 1, extent.stop):
        if isinstance(target := linkage.pointers.get(place), int):
            yield Initial(range(start, max(start, place)))
            start = place + WORD
            # What a resolver will choose is not known, so that counts from its first load.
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
    def __init__(self, image: ProcessImage, loading: Loading, fitter: Fitter) -> None:
        self._image, self._fitter, self._surveyor = image, fitter, Surveyor(image, loading)
        self._left_out: Counter[Reason] = Counter()
        self.warnings: list[str] = []

    def _named(self, wish: Wish) -> Iterator[Coverage]:
        for coverage in cover_wish(self._surveyor, wish):
            if coverage.doubt:
                self.warnings.append(
                    f"{wish.name} is protected, but {coverage.doubt.words}; a correct store "
                    f"through a pointer would then be taken for corruption"
                )
            if places := listing(set(coverage.ambiguous_stores), shown=3):
                self.warnings.append(
                    f"the store at {places} runs from the address of {wish.name}, and counts as "
                    f"its own; if it is meant for the data before it, an overflow there is missed"
                )
            if not any(use.loads for use in coverage.uses):
                self.warnings.append(f"no load of {wish.name} is seen, so nothing checks it")
            yield coverage

    def _function_pointers(self, besides: list[Coverage]) -> Iterator[Coverage]:
        named = [coverage.variable.extent or range(0) for coverage in besides]
        for extent in find_function_pointers(self._image, self._surveyor):
            if any(extent.start in other for other in named):
                continue
            if reason := self._surveyor.has_escaped(extent):
                self._left_out[reason] += 1
                continue
            name = self._surveyor.layout.name_of(extent.start)
            coverage = self._surveyor.cover(name, extent)
            if coverage.doubt:
                self._left_out[coverage.doubt.reason] += 1
            elif not any(use.loads for use in coverage.uses):
                self._left_out[Reason.UNUSED] += 1
            else:
                yield coverage

    def _fit(
        self, needed: list[Coverage], optional: list[Coverage]
    ) -> tuple[Patches, list[Coverage]]:
        """To leave one out moves the islands of others, so it takes another round."""
        uses = [use for coverage in (*needed, *optional) for use in coverage.uses]
        patches = self._fitter.fit(self._image.program, list(dict.fromkeys(uses)))
        kept = [coverage for coverage in optional if not misses_a_store(coverage, patches)]
        if len(kept) == len(optional):
            return patches, [*needed, *optional]
        self._left_out[Reason.UNPATCHABLE] += len(optional) - len(kept)
        return self._fit(needed, kept)

    def plan(self, meta: MetaPolicy, marked: dict[Module, list[Use]]) -> Protection:
        program, fitter = self._image.program, self._fitter
        wishes = [wish for wish in meta.protect if wish.symbol != FUNCTION_POINTERS]
        needed = [coverage for wish in wishes for coverage in self._named(wish)]
        needed += [Coverage(MARKED, marked[program], [])] if marked[program] else []
        optional = list(self._function_pointers(needed)) if len(wishes) < len(meta.protect) else []
        patches, coverages = self._fit(needed, optional)
        for coverage in coverages:
            fitter.account_for(coverage, patches)
        left_out = {reason.value: count for reason, count in self._left_out.most_common()}
        if not coverages and not any(marked.values()):
            return Protection((), left_out, hook_count=0, holds_calls=False)

        libraries = tuple(fitter.fit_libraries(marked))
        plan = Plan(
            patches,
            libraries,
            tuple(initial for initial in _initial(self._surveyor, coverages) if initial.extent),
            debug_slot(program.elf),
            program.instrumenter.uses_spare_segment(),
        )
        coverages += (Coverage(MARKED, list(own.uses), []) for own in libraries if own.uses)
        hooks = (hook for own in (patches, *libraries) for hook in own.hooks)
        return Protection(
            variables=tuple(map(_summary, coverages)),
            left_out=left_out,
            hook_count=sum(hook.timing != Timing.AFTER_FORK for hook in hooks),
            holds_calls=meta.holds_calls or any(fitter.unhooked.values()),
            plan=plan,
        )


def with_protection(
    policy: Policy, meta: MetaPolicy, image: ProcessImage, loading: Loading, grants: Grants
) -> Policy:
    marked = {module: list(marked_uses(module)) for module in image.modules}
    if not meta.protect and not any(marked.values()):
        return policy
    if obstacle := obstacle_to_stubs(image.program):
        raise AscError(
            obstacle, "take `protect` out of the meta-policy, and asc_trace.h out of use"
        )
    fitter = Fitter(image, grants)
    planner = _Planner(image, loading, fitter)
    protection = planner.plan(meta, marked)

    warnings = [*planner.warnings, *fitter.warnings]
    if not protection.variables:
        warnings.append("no function pointer can be covered soundly, so nothing is protected")
    if protection.holds_calls and not meta.holds_calls:
        warnings.append(
            f"{fitter.why_unhooked()}, so a tracer holds each sensitive call, which is slower"
        )
    reasons = ("it holds sensitive calls until the trace has passed",) * protection.holds_calls
    return replace(
        policy,
        protection=protection,
        warnings=(*policy.warnings, *warnings),
        tracer_reasons=(*policy.tracer_reasons, *reasons),
        tracer_reasons_beside_kernel=(*policy.tracer_reasons_beside_kernel, *reasons),
    )
