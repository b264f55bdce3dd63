"""Tells the code that a program uses from code that a wide policy merely leaves callable."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from policygen.facts.known_libraries import GLIBC
from policygen.program.loading import Loading
from policygen.program.modules import Module, Place, ProcessImage
from policygen.program.reachability import Reachability, Reference, Root

_NAMING_ROOTS = (Root.LOOKUP, Root.POINTER)


def _start_of(module: Module, address: int) -> Place:
    function = module.facts.function_at(address) or module.facts.data_objects.get(address)
    return module, function.start if function else address


class Usage:
    """Reachability without the exports that count only because every export is allowed."""

    def __init__(self, image: ProcessImage, reach: Reachability, loading: Loading) -> None:
        self._image, self._reach, self._loading = image, reach, loading

    def is_system(self, module: Module) -> bool:
        """Whether the module is libc, its loader, or a library that libc loads by itself."""
        return (
            module is self._image.loader
            or module.facts.dependencies.soname == GLIBC
            or module in self._loading.loaded_by_libc
        )

    def is_used(self, module: Module, address: int) -> bool:
        """Whether the program uses the code at this address, which must be reachable."""
        return not self._loading.exposes_everything or _start_of(module, address) in self._used

    def references_to(self, name: str) -> Iterator[tuple[Place, Reference]]:
        """Yields the references from used code outside libc, each with its definition."""
        for place in self._image.definitions_of(name):
            for reference in self._reach.references.get(place, ()):
                module, function = reference.module, reference.function
                if not self.is_system(module) and self.is_used(module, function.start):
                    yield place, reference

    def is_named(self, name: str) -> bool:
        """Whether data outside its library points to this function, or dlsym gets its name."""
        return any(
            not self._loading.exposes_everything
            or self._reach.first_reached.get(_start_of(*place)) in _NAMING_ROOTS
            for place in self._reach.shared.intersection(self._image.definitions_of(name))
        )

    def uses(self, name: str) -> bool:
        return any(self.references_to(name)) or self.is_named(name)

    def _is_root(self, place: Place) -> bool:
        module = place[0]
        is_plugin = module.role == self._image.late_role and not self.is_system(module)
        return (
            module is self._image.program
            or is_plugin
            or self._reach.first_reached[place] in _NAMING_ROOTS
        )

    @cached_property
    def _used(self) -> set[Place]:
        successors: dict[Place, list[Place]] = defaultdict(list)
        for place, references in self._reach.references.items():
            start = _start_of(*place)
            for module, function, _, _ in references:
                successors[module, function.start].append(start)
        pending = list(filter(self._is_root, self._reach.live))
        used = set(pending)
        for place in pending:
            fresh = set(successors[place]) - used
            pending += fresh
            used |= fresh
        return used
