"""The calls that a loader makes before the program's entry point, which a policy leaves out."""

from policygen.cache import FactCache
from policygen.elf.file import ElfFile
from policygen.reach import Reachability, Root
from policygen.resolve import Resolver
from policygen.world import World
from policygen.x86_64.syscalls import NUMBERS

# musl's loader finds its own later stages by name.
_MUSL_STAGES = ("__dls2b", "__dls3")
# glibc's loader calls __libc_early_init by name, which asks for the stack's limit.
_EARLY_IN_LIBC = {NUMBERS["prlimit64"]}


def loader_calls(loader: ElfFile, cache: FactCache) -> set[int | None]:
    """None stands for a number that can't be resolved."""
    world = World(loader, cache, lambda _: None, is_loader=True)
    reach = Reachability(world, {})
    for stage in _MUSL_STAGES:
        reach.expose(world.program, stage, Root.LOOKUP)
    reach.propagate()
    resolver = Resolver(reach)
    # Only a process with threads repeats a change of identity, and a loader starts none.
    sites = (found for found in reach.sites() if not found[2].repeats_setid)
    return {r.number for found in sites for r in resolver.requests(*found)} | _EARLY_IN_LIBC
