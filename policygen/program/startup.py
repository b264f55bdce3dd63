"""Finds the calls that a process makes before its entry point, where a policy begins."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from policygen.elf.file import ElfFile
from policygen.elf.linkage import read_linkage
from policygen.facts.cache import FactCache
from policygen.program import glibc_flags
from policygen.program.modules import Module, Place, ProcessImage
from policygen.program.reachability import Reachability, Root
from policygen.program.resolve import Resolver

# musl's loader finds its own later stages by name.
_MUSL_STAGES = ("__dls2b", "__dls3")


@dataclass(frozen=True)
class Startup:
    """The system call numbers of a start. None stands for one that can't be resolved."""

    # The calls of the loader, and of what it runs before any constructor. A policy leaves them out.
    loader: frozenset[int | None] = frozenset()
    # The same, plus all that the libraries' constructors can reach, which a policy includes.
    with_constructors: frozenset[int | None] = frozenset()


def _numbers(reach: Reachability) -> frozenset[int | None]:
    resolver = Resolver(reach)
    # The site that repeats a set*id call on other threads adds no number of its own.
    sites = ((m, function, site) for m, function, site in reach.sites() if not site.repeats_setid)
    return frozenset(
        invocation.number for found in sites for invocation in resolver.invocations(*found)
    )


def _expose_resolvers(reach: Reachability, library: Module) -> set[Place]:
    """Makes every IFUNC resolver a root, and returns the functions that they choose from."""
    choices: set[Place] = set()
    for resolver in read_linkage(library.elf).resolvers:
        reach.expose(library, resolver, Root.POINTER)
        if function := library.facts.function_at(resolver):
            taken = function.takes - function.calls
            choices |= {(library, target) for target in taken if isinstance(target, int)}
    return choices


def analyse_startup(loader: ElfFile, libraries: Iterable[Path], cache: FactCache) -> Startup:
    image = ProcessImage(loader, cache, lambda _: None, is_loader=True)
    reach = Reachability(image, {})
    for stage in _MUSL_STAGES:
        reach.expose(image.program, stage, Root.LOOKUP)
    reach.propagate()

    modules = [image.include(path) for path in libraries if not path.samefile(loader.path)]
    reach.expose_name(glibc_flags.EARLY_INIT)
    later = {place for module in modules for place in _expose_resolvers(reach, module)}
    # Functions that never return are left out. A start that fails ends either way, and the calls of
    # abort would widen each profile.
    later |= {(module, start) for module in modules for start in module.facts.no_return}
    reach.hold(later, against=modules)
    reach.follow_references()
    early = _numbers(reach)

    reach.release(later)
    reach.propagate()
    return Startup(early, _numbers(reach))
