"""Places stubs and hooks in each object, and reports those that there is no room for."""

from collections.abc import Iterator

from policygen.arch.detours import NeededHook, Timing
from policygen.elf.file import PT_DYNAMIC, ElfFile
from policygen.errors import AscError
from policygen.phrases import listing
from policygen.policy import Role
from policygen.policy.protection import Patches, Use
from policygen.program.grants import Grants
from policygen.program.modules import Module, ProcessImage
from policygen.protect.accesses import MARKED
from policygen.protect.coverage import Coverage
from policygen.protect.hooks import needed_hooks
from policygen.syscalls.table import SYSCALL_SIZE

_DT_DEBUG = 21
_NO_DEBUG_SLOT = "the program has no DT_DEBUG entry, by which its libraries are found and hooked"


def debug_slot(elf: ElfFile) -> int | None:
    """Returns the address of DT_DEBUG's value, which leads to the loader's list of libraries."""
    dynamic, tags = elf.segment(PT_DYNAMIC), [tag for tag, _ in elf.dynamic_entries]
    return dynamic.vaddr + 16 * tags.index(_DT_DEBUG) + 8 if dynamic and _DT_DEBUG in tags else None


def obstacle_to_stubs(module: Module) -> str | None:
    if module.facts.go.code:
        return f"{module.path.name} is written in Go, whose small stacks have no room for a stub"
    if module.facts.dependencies.relocates_code:
        return f"the loader rewrites the code of {module.path.name}, which would undo its stubs"
    return None


def misses_a_store(coverage: Coverage, patches: Patches) -> bool:
    return any(use.stores or use.forgets for use in _missed(coverage, patches))


def _missed(coverage: Coverage, patches: Patches) -> list[Use]:
    return [*coverage.unrecordable, *(u for u in coverage.uses if u not in patches.placed)]


class StubPlacer:
    """Places the jumps to stubs, and remembers which sensitive sites are left without a hook."""

    def __init__(self, image: ProcessImage, grants: Grants) -> None:
        self._image, self._grants = image, grants
        self.warnings: list[str] = []
        self.unhooked: dict[Module, set[str]] = {}
        self._obstacles: dict[Module, str] = {}

    def _needs(self, module: Module) -> list[NeededHook]:
        return needed_hooks(module.instrumenter, self._grants.by_module[module])

    def _note_unhooked(self, module: Module, needs: list[NeededHook]) -> None:
        # The hook after a fork is optional: without it, a child only gets its own access log a
        # little later.
        sites = (need.hook.site for need in needs if need.hook.timing != Timing.AFTER_FORK)
        self.unhooked[module] = {module.describe(site - SYSCALL_SIZE) for site in sites}

    def why_unhooked(self) -> str:
        """Explains the missing hooks, for the warning that a tracer has to hold the calls."""
        unhooked = {module: places for module, places in self.unhooked.items() if places}
        reasons = {self._obstacles[module] for module in unhooked.keys() & self._obstacles}
        without_room = set[str]().union(*(unhooked[m] for m in unhooked.keys() - self._obstacles))
        if without_room:
            reasons.add(f"there is no room for a hook at {listing(without_room, shown=3)}")
        return ", and ".join(sorted(reasons))

    def place(self, module: Module, uses: list[Use]) -> Patches:
        """Returns a module's patches, without the uses and hooks that there is no room for."""
        needs = self._needs(module)
        sites = [*(use.site for use in uses), *(a for need in needs for a in need.moved or ())]
        placement = module.instrumenter.place_detours(
            sites, is_far=module is not self._image.program
        )
        failed = [n for n in needs if n.moved is None or placement.failed.intersection(n.moved)]
        self._note_unhooked(module, failed)
        return Patches(
            module.elf,
            tuple(placement.detours),
            tuple(use for use in uses if use.site not in placement.failed),
            tuple(need.hook for need in needs if need not in failed),
            is_required=module.role != Role.LATE,
        )

    def account_for(self, coverage: Coverage, patches: Patches) -> None:
        """Drops the uses that got no stub from `coverage`.

        A missed load gives a warning. A missed store is an error.
        """
        name = coverage.variable.name
        places = listing({use.place for use in _missed(coverage, patches)}, shown=3)
        if misses_a_store(coverage, patches):
            raise AscError(
                f"there is no way to record the store to {name} at {places}, so its next load "
                f"would kill the program",
                "leave that variable unprotected",
            )
        if places:
            self.warnings.append(f"the load of {name} at {places} can't be recorded or checked")
        coverage.uses = [use for use in coverage.uses if use in patches.placed]

    def place_in_libraries(self, marked: dict[Module, list[Use]]) -> Iterator[Patches]:
        can_be_found = debug_slot(self._image.program.elf) is not None
        for module in self._image.modules[1:]:
            obstacle = obstacle_to_stubs(module) if can_be_found else _NO_DEBUG_SLOT
            # The runtime recognises a library by a few of its bytes, which two builds may share.
            if module in self._image.variants:
                obstacle = f"the loader picks a build of {module.path.name} by the processor"
            if marked[module] and (module.role != Role.STARTUP or obstacle):
                self.warnings.append(
                    f"{module.path.name} uses asc_trace.h, but can't be patched at the start; its "
                    f"stores would be taken for corruption"
                )
            # The tracer sees every call that a static program's libraries make, so they need no
            # hooks.
            if module.role == Role.DETACHED:
                continue
            if obstacle:
                self._obstacles[module] = obstacle
                self._note_unhooked(module, self._needs(module))
            elif (patches := self.place(module, marked[module])).detours or marked[module]:
                self.account_for(Coverage(MARKED, marked[module], []), patches)
                yield patches
