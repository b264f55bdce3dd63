"""Which functions can run after admission."""

from collections import defaultdict
from typing import NamedTuple

from policygen import landmarks
from policygen.facts import Function, Target
from policygen.world import Module, Place, World

# glibc's loader finds these in libc by name.
_LOADER_LOOKUPS = (
    "malloc",
    "calloc",
    "realloc",
    "free",
    "pthread_mutex_lock",
    "pthread_mutex_unlock",
    "__libc_early_init",
)


class Reference(NamedTuple):
    module: Module
    function: Function
    target: Target  # as that function names it
    is_call: bool  # else it takes the address


class Reachability:
    """Grows as roots are added. Any function whose address reachable code takes is reachable."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.live: dict[tuple[Module, int], Function] = {}  # by start, in order of discovery
        self.references: dict[Place, list[Reference]] = defaultdict(list)
        self.exposed: set[Place] = set()  # callable from anywhere, with any arguments
        self.shared: set[Place] = set()  # those of them that code in other objects can get at
        self._pending: list[tuple[Module, Function]] = []
        self._unbound: list[Reference] = []
        self._rooted = 0
        self._once: set[Place] = set()

        self.expose(world.program, world.program.elf.header.entry)
        if world.loader:
            self._expose_what_startup_leaves(world.loader)

    def expose(self, module: Module, target: Target) -> None:
        for place in self._world.bind(module, target):
            self.exposed.add(place)
            if place[0] is not module:
                self.shared.add(place)
            self._reach(place)

    def expose_name(self, name: str) -> None:
        for module, address in self._world.definitions_of(name):
            self.expose(module, address)
            self.shared.add((module, address))

    def expose_exports(self, module: Module) -> None:
        for versions in module.facts.exports.values():
            for address in versions.values():
                self.expose(module, address)
                self.shared.add((module, address))

    def propagate(self) -> None:
        """Takes in the modules that have been loaded since the last time."""
        modules = self._world.modules
        if self._rooted < len(modules):
            for module in modules[self._rooted :]:
                for root in module.facts.roots:
                    self.expose(module, root)
            for name in _LOADER_LOOKUPS:
                self.expose_name(name)
            self._rooted = len(modules)
            unbound, self._unbound = self._unbound, []
            for reference in unbound:
                self._follow(reference)

        for module, function in self._pending:
            for target in function.calls:
                self._follow(Reference(module, function, target, True))
            for target in function.takes:
                self._follow(Reference(module, function, target, False))
        self._pending = []

    def _follow(self, reference: Reference) -> None:
        places = self._world.bind(reference.module, reference.target)
        if not places:
            self._unbound.append(reference)
        for place in places:
            # Later code names the loader's main only to say who is calling.
            if place in self._once and not reference.is_call:
                continue
            self.references[place].append(reference)
            self._reach(place)

    def _reach(self, place: Place) -> None:
        module, address = place
        function = module.facts.function_at(address)
        if function and (module, function.start) not in self.live:
            self.live[module, function.start] = function
            self._pending.append((module, function))

    def _expose_what_startup_leaves(self, loader: Module) -> None:
        """The loader's start-up is over by admission, but it has stored pointers for later."""
        facts = loader.facts
        mains = [f for f in facts.functions if set(f.mentions) & set(landmarks.LOADER_MAIN)]
        once = {loader.elf.header.entry, *(main.start for main in mains)}
        self._once = {(loader, address) for address in once}
        pending, seen = list(once), set()
        while pending:
            function = facts.function_at(pending.pop())
            if function is None or function.start in seen:
                continue
            seen.add(function.start)
            pending += (target for target in function.calls if isinstance(target, int))
            for target in function.takes:
                if not isinstance(target, int) or not function.start < target < function.end:
                    self._follow(Reference(loader, function, target, False))
