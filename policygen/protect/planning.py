"""Decides what is protected, and finds room for each stub and hook."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from iced_x86 import Mnemonic, Register

from policygen.elf.file import PT_DYNAMIC, ElfFile
from policygen.errors import AscError
from policygen.grants import Grants
from policygen.loading import Loading
from policygen.meta import MetaPolicy
from policygen.phrases import listing
from policygen.policy import Policy, Role
from policygen.protect.coverage import WORD, Coverage, Reason, Surveyor
from policygen.protect.entries import FUNCTION_POINTERS
from policygen.protect.function_pointers import find_function_pointers
from policygen.protect.hooks import Need, needed_hooks
from policygen.protect.planned import Covered, Initial, Patches, Plan, Protection, Timing, Use
from policygen.protect.wishes import MARKED, cover_wish, marked_uses
from policygen.world import Module, World
from policygen.x86_64.detours import place_detours
from policygen.x86_64.syscalls import SYSCALL_SIZE

_DT_DEBUG = 21


def _debug_slot(elf: ElfFile) -> int | None:
    dynamic = elf.segment(PT_DYNAMIC)
    content = elf.read(dynamic.vaddr, dynamic.filesz // 16 * 16) if dynamic else b""
    tags = [tag for tag, _ in struct.iter_unpack("<QQ", content)]
    return dynamic.vaddr + 16 * tags.index(_DT_DEBUG) + 8 if dynamic and _DT_DEBUG in tags else None


def _require_patchable(module: Module) -> None:
    if module.facts.go.code:
        raise AscError(
            f"{module.path.name} is written in Go, whose small and moving stacks have no room for "
            f"a recording stub",
            "take `protect` out of the meta-policy",
        )
    if module.facts.dependencies.relocates_code:
        raise AscError(
            f"the loader rewrites the code of {module.path.name}, which would undo its stubs",
            "build it as position-independent code, or protect nothing",
        )


class _Planner:
    def __init__(self, meta: MetaPolicy, world: World, loading: Loading, grants: Grants) -> None:
        self._meta, self._world, self._grants = meta, world, grants
        self._surveyor, self._program = Surveyor(world, loading), world.program
        self.warnings: list[str] = []
        self.unhooked: set[str] = set()
        self._left_out: Counter[Reason] = Counter()

    def _wished_for(self) -> Iterator[Coverage]:
        for wish in self._meta.protect:
            for coverage in (
                () if wish.symbol == FUNCTION_POINTERS else cover_wish(self._surveyor, wish)
            ):
                if coverage.doubt:
                    self.warnings.append(
                        f"{wish.name} is protected, but {coverage.doubt.words}; a correct store "
                        f"through a pointer would then be taken for corruption"
                    )
                if not any(use.loads for use in coverage.uses):
                    self.warnings.append(f"no load of {wish.name} is seen, so nothing checks it")
                yield coverage

    def _function_pointers(self) -> Iterator[Coverage]:
        if not any(wish.symbol == FUNCTION_POINTERS for wish in self._meta.protect):
            return
        for extent in find_function_pointers(self._world, self._surveyor):
            coverage = self._surveyor.cover(self._surveyor.layout.name_of(extent.start), extent)
            if coverage.doubt:
                self._left_out[coverage.doubt.reason] += 1
            elif not any(use.loads for use in coverage.uses):
                self._left_out[Reason.UNUSED] += 1
            else:
                yield coverage

    def _needs(self, module: Module) -> list[Need]:
        return needed_hooks(module.listing, self._grants.by_module[module])

    def _patches(self, module: Module, uses: list[Use]) -> Patches:
        """Leaves out each use and hook that there is no room for."""
        needs = self._needs(module)
        moved = (address for need in needs for address in need.moved or ())
        sites, is_far = [*(use.site for use in uses), *moved], module is not self._program
        placement = place_detours(module.listing, sites, is_far)
        hooks = []
        for need in needs:
            if need.moved is not None and placement.failed.isdisjoint(need.moved):
                hooks.append(need.hook)
            # Without that one, a child moves to its own trace a little later.
            elif need.hook.timing != Timing.AFTER_FORK:
                self.unhooked.add(module.describe(need.hook.site - SYSCALL_SIZE))
        placed = tuple(use for use in uses if use.site not in placement.failed)
        is_required = module.role != Role.LATE
        return Patches(module.elf, tuple(placement.detours), placed, tuple(hooks), is_required)

    def _account_for(self, coverage: Coverage, patches: Patches) -> None:
        placed = set(patches.uses)
        missed = [*coverage.unrecordable, *(use for use in coverage.uses if use not in placed)]
        name, places = coverage.variable.name, listing({use.place for use in missed}, shown=3)
        if any(use.stores or use.forgets for use in missed):
            raise AscError(
                f"there is no way to record the store to {name} at {places}, so its next load "
                f"would kill the program",
                "leave that variable unprotected",
            )
        if missed:
            self.warnings.append(f"the load of {name} at {places} can't be recorded or checked")
        coverage.uses = [use for use in coverage.uses if use in placed]

    def _patch_program(self, coverages: list[Coverage]) -> Patches:
        """Adds the function pointers to `coverages`. To drop one may take the room of another."""
        pointers = list(self._function_pointers())
        while True:
            uses = [use for coverage in (*coverages, *pointers) for use in coverage.uses]
            patches = self._patches(self._program, uses)
            placed = set(patches.uses)
            kept = [
                coverage
                for coverage in pointers
                if not any(
                    u.stores and u not in placed for u in coverage.uses + coverage.unrecordable
                )
            ]
            if len(kept) == len(pointers):
                break
            self._left_out[Reason.UNPATCHABLE] += len(pointers) - len(kept)
            pointers = kept
        coverages += pointers
        for coverage in coverages:
            self._account_for(coverage, patches)
        return patches

    def _patch_libraries(self, marked: dict[Module, list[Use]]) -> Iterator[Patches]:
        can_be_found = _debug_slot(self._program.elf) is not None
        for module in self._world.modules[1:]:
            needs = self._needs(module) if module.role != Role.DETACHED else []
            if marked[module] and not (module.role == Role.STARTUP and can_be_found):
                self.warnings.append(
                    f"{module.path.name} uses asc_trace.h, but is loaded too late to be patched; "
                    f"its stores would be taken for corruption"
                )
            if not can_be_found or module.facts.go.code or module.facts.dependencies.relocates_code:
                self.unhooked |= {module.describe(n.hook.site - SYSCALL_SIZE) for n in needs}
            elif needs or marked[module]:
                patches = self._patches(module, marked[module])
                self._account_for(Coverage(MARKED, marked[module], []), patches)
                yield patches

    def _initial(self, coverages: list[Coverage]) -> Iterator[Initial]:
        surveyor = self._surveyor
        extents = {c.variable.extent for c in coverages if c.variable.extent is not None}
        loads = {u.site for c in coverages if c.variable.extent is None for u in c.uses if u.loads}
        for data in surveyor.layout.writable if loads else ():
            touches = (t for t in surveyor.traffic(data).touches if t.site in loads and t.address)
            found = (range(t.address or 0, (t.address or 0) + t.operand.size) for t in touches)
            extents.update(filter(surveyor.layout.is_variable, found))
        for extent in sorted(extents, key=lambda extent: extent.start):
            yield Initial(extent)
            # Without a loader, the program's own code relocates it after admission.
            for place in () if self._program.elf.interpreter else extent:
                if isinstance(target := surveyor.linkage.pointers.get(place), int):
                    yield Initial(range(place, place + WORD), target)

    def _uses_spare_segment(self) -> bool:
        return any(
            i.segment_prefix == Register.GS or i.mnemonic == Mnemonic.WRGSBASE
            for i in self._program.listing.instructions()
        )

    def plan(self) -> Protection | None:
        marked = {module: list(marked_uses(module)) for module in self._world.modules}
        if not self._meta.protect and not any(marked.values()):
            return None
        _require_patchable(self._program)
        coverages = list(self._wished_for())
        if marked[self._program]:
            coverages.append(Coverage(MARKED, marked[self._program], []))
        program = self._patch_program(coverages)
        libraries = tuple(self._patch_libraries(marked))
        plan = Plan(
            program,
            libraries,
            tuple(self._initial(coverages)),
            _debug_slot(self._program.elf),
            self._uses_spare_segment(),
        )
        coverages += (Coverage(MARKED, list(p.uses), []) for p in libraries if p.uses)
        hooks = (hook for patches in (program, *libraries) for hook in patches.hooks)
        return Protection(
            variables=tuple(map(_summary, coverages)),
            left_out={reason.value: count for reason, count in self._left_out.most_common()},
            hook_count=sum(hook.timing != Timing.AFTER_FORK for hook in hooks),
            holds_calls=self._meta.holds_calls or bool(self.unhooked),
            plan=plan,
        )


def _summary(coverage: Coverage) -> Covered:
    name, extent = coverage.variable
    return Covered(
        name,
        extent.start if extent else None,
        len(extent) if extent else None,
        sum(use.loads for use in coverage.uses),
        sum(use.stores for use in coverage.uses),
    )


def with_protection(
    policy: Policy, meta: MetaPolicy, world: World, loading: Loading, grants: Grants
) -> Policy:
    planner = _Planner(meta, world, loading, grants)
    protection, warnings = planner.plan(), planner.warnings
    if not protection:
        return policy
    if not protection.variables:
        warnings.append("no function pointer can be covered soundly, so nothing is protected")
    if planner.unhooked and not meta.holds_calls:
        warnings.append(
            f"there is no room for a hook at {listing(planner.unhooked, shown=3)}, so a tracer "
            f"holds each sensitive call, which is slower"
        )
    reasons = ("it holds sensitive calls until the trace has passed",) * protection.holds_calls
    return replace(
        policy,
        protection=protection,
        warnings=(*policy.warnings, *warnings),
        tracer_reasons=(*policy.tracer_reasons, *reasons),
        tracer_reasons_beside_kernel=(*policy.tracer_reasons_beside_kernel, *reasons),
    )
