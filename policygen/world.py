"""The objects that one program may have in memory, and how their symbols bind."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from policygen.cache import FactCache
from policygen.elf.file import ElfFile, damaged, read_elf
from policygen.elf.search import Requester, find_library, system_preloads
from policygen.elf.staging import staged_places
from policygen.errors import AscError
from policygen.facts import DataObject, Dependencies, Facts, Function, Target
from policygen.policy import Role
from policygen.x86_64.flow import Text
from policygen.x86_64.listing import Listing
from policygen.x86_64.summary import Summary, summarise

Progress: TypeAlias = Callable[[Path], None]


@dataclass(eq=False)
class Module:
    path: Path  # as the loader would name it, with its symlinks
    elf: ElfFile
    facts: Facts
    role: Role
    requester: Requester
    _summaries: dict[int, Summary] = field(default_factory=dict)

    @cached_property
    def text(self) -> Text:
        return Text(self.elf, self.facts.slots, self.facts.no_return, self.facts.go)

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.text, self.facts)

    def summary(self, function: Function) -> Summary:
        start, kept = function.start, self.facts.summaries
        if isinstance(function, DataObject):
            return Summary()
        if start not in kept:
            self._summaries[start] = summarise(self.text, function)
            kept[start] = pickle.dumps(self._summaries[start], pickle.HIGHEST_PROTOCOL)
        elif start not in self._summaries:
            self._summaries[start] = pickle.loads(kept[start])
        return self._summaries[start]

    def describe(self, address: int) -> str:
        function = self.facts.function_at(address)
        name = self.facts.names.get(function.start) if function else None
        return f"{self.path.name}+{address:#x}" + (f" ({name})" if name else "")

    def definitions(self, name: str, version: str) -> list[int]:
        versions = self.facts.exports.get(name, {})
        return [a for v, a in versions.items() if not version or v in (version, "")]


Place: TypeAlias = tuple[Module, int]


class MissingLibraryError(AscError):
    def __init__(self, name: str, needed_by: Path) -> None:
        super().__init__(
            f"can't find {name}, which {needed_by} needs",
            "install it, or name its folder in LD_LIBRARY_PATH",
        )


def is_program(elf: ElfFile, dependencies: Dependencies) -> bool:
    is_marked = elf.is_fixed or dependencies.marked_as_program
    # Some libraries, libc among them, have an entry point that prints their version.
    has_library_name = ".so" in dependencies.soname
    return bool(elf.header.entry and (is_marked or (elf.interpreter and not has_library_name)))


def _require_program(module: Module) -> None:
    elf = module.elf
    if not is_program(elf, module.facts.dependencies):
        raise AscError(f"{elf.path} is a library", "harden the programs that use it")
    if not module.facts.function_at(elf.header.entry):
        raise damaged(elf, "its entry point is not in its code")


class World:
    def __init__(
        self, program: ElfFile, cache: FactCache, progress: Progress, is_loader: bool = False
    ) -> None:
        self._cache, self._progress = cache, progress
        self.modules: list[Module] = []
        self._by_name: dict[str, Module] = {}
        self._by_file: dict[Path, Module] = {}
        self._definers: dict[str, list[Module]] = {}

        self._loader_path = Path(program.interpreter) if program.interpreter else None
        self.program = self._add(program, Role.PROGRAM, None)
        if not is_loader:
            _require_program(self.program)
        self.loader: Module | None = None
        self.late_role = Role.LATE if self._loader_path else Role.DETACHED
        if self._loader_path:
            places = (*staged_places(self._loader_path), self._loader_path)
            if not (loader := next(filter(Path.exists, places), None)):
                raise MissingLibraryError(str(self._loader_path), program.path)
            self.loader = self._add(read_elf(loader), Role.STARTUP, self.program)
            preloads = (self._load(n, self.program, Role.STARTUP) for n in system_preloads())
            self._load_needed([self.program, *filter(None, preloads)], Role.STARTUP)
        self._at_start = (len(self.modules), dict(self._by_name))

    def close_libraries(self) -> None:
        """Goes back to the modules that are there at the start."""
        count, by_name = self._at_start
        for module in self.modules[count:]:
            for name in module.facts.exports:
                self._definers[name].remove(module)
        del self.modules[count:]
        self._by_name = dict(by_name)

    def open_library(self, name: str, requester: Module) -> Module | None:
        """As dlopen does. None if there is no such library."""
        library = self._load(name, requester, self.late_role)
        if library and library.role == self.late_role:
            self._load_needed([library], self.late_role)
        return library

    def bind(self, module: Module, target: Target) -> list[Place]:
        """All that a reference may mean. Empty for a symbol that nothing defines yet."""
        if isinstance(target, int):
            return [(module, target)]
        name, _, version = target.partition("@")
        # Its own definition wins if it is protected, or if the object binds to itself first.
        places = [(module, address) for address in module.definitions(name, version)]
        for definer in self._definers.get(name, ()):
            addresses = definer.definitions(name, version)
            places += [(definer, address) for address in addresses if definer is not module]
            # A late library may have been opened with RTLD_DEEPBIND, and prefer any later one.
            is_final = (
                self.late_role not in (module.role, definer.role) and definer is not self.loader
            )
            if addresses and is_final:
                break
        return places

    def definitions_of(self, name: str) -> list[Place]:
        return [(m, a) for m in self._definers.get(name, ()) for a in m.definitions(name, "")]

    def _add(self, elf: ElfFile, role: Role, parent: Module | None) -> Module:
        self._progress(elf.path)
        facts = self._cache.facts_of(elf)
        # The kernel resolves the program's symlinks, and the loader leaves a library's alone.
        path = elf.path.absolute() if parent else elf.path.resolve()
        requester = Requester(path.parent, facts.dependencies, parent.requester if parent else None)
        module = self._by_file[path.resolve()] = Module(path, elf, facts, role, requester)
        return self._enter(module)

    def _enter(self, module: Module) -> Module:
        if module not in self.modules:
            self.modules.append(module)
            self._by_name[module.facts.dependencies.soname] = module
            for name in module.facts.exports:
                self._definers.setdefault(name, []).append(module)
        return module

    def _load(self, name: str, requester: Module, role: Role) -> Module | None:
        if (
            name
            and (known := self._by_name.get(name))
            and known.role in (Role.PROGRAM, Role.STARTUP)
        ):
            return known
        path = find_library(name, requester.requester, self._loader_path)
        if path is None:
            return self._by_name.get(name) if name else None
        known = self._by_file.get(path.resolve())
        module = self._enter(known) if known else self._add(read_elf(path), role, requester)
        self._by_name.setdefault(name, module)
        return module

    def _load_needed(self, queue: list[Module], role: Role) -> None:
        """Breadth first, which is the order in which symbols are looked up."""
        for module in queue:
            for name in module.facts.dependencies.needed:
                library = self._load(name, module, role)
                # Without it a dlopen fails, which is for the program to deal with.
                if library is None and role == Role.STARTUP:
                    raise MissingLibraryError(name, module.path)
                if library and library.role == role and library not in queue:
                    queue.append(library)
