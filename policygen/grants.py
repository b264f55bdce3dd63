"""From reachable sites to grants: each number that a site can have, with its constant arguments."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from policygen.facts import Function, Site
from policygen.policy import Constraint, Grant
from policygen.reach import Reachability
from policygen.resolve import Resolver
from policygen.world import Module, Place
from policygen.x86_64.dataflow import NUMBER_REGISTER
from policygen.x86_64.syscalls import BY_NUMBER, FAMILIES, NUMBERS, is_foreign, with_trait

# A longer list costs more room in the filter than it is worth.
MAX_VALUES = 8
_RESUMABLE = with_trait("resumable")


@dataclass
class Grants:
    by_module: dict[Module, list[Grant]] = field(default_factory=lambda: defaultdict(list))
    open_sites: dict[Place, set[Place]] = field(default_factory=dict)  # and who is to blame


def live_sites(reach: Reachability) -> Iterator[tuple[Module, Function, Site]]:
    for (module, _), function in reach.live.items():
        for site in function.sites:
            yield module, function, site


def _constraints(site: Site, number: int) -> tuple[Constraint, ...]:
    scalars = BY_NUMBER[number].scalar_arguments() if number in BY_NUMBER else {}
    return tuple(
        Constraint(position, bits, tuple(sorted({value & (1 << bits) - 1 for value in values})))
        for position, bits in scalars.items()
        if (values := site.arguments[position]) and len(values) <= MAX_VALUES
    )


def _setid_numbers(module: Module, reach: Reachability) -> frozenset[int]:
    """glibc's wrappers also have sites of their own, for a lone thread. musl's don't."""

    def numbers(functions: list[Function]) -> frozenset[int]:
        return FAMILIES["setid"] & {n for f in functions for s in f.sites for n in s.numbers or ()}

    functions = module.facts.functions
    live = [function for function in functions if (module, function.start) in reach.live]
    return numbers(live) if numbers(functions) >= FAMILIES["setid"] else FAMILIES["setid"]


def derive_grants(reach: Reachability, resolver: Resolver) -> Grants:
    grants = Grants()
    for module, function, site in live_sites(reach):
        name = module.facts.names.get(function.start, "")
        if site.numbers is not None:
            numbers = {number & 0xFFFFFFFF for number in site.numbers}
        elif site.repeats_setid:
            numbers = set(_setid_numbers(module, reach))
        else:
            resolution = resolver.at_site(module, function, site, NUMBER_REGISTER)
            numbers = resolution.numbers
            if resolution.unknown_at:
                grants.open_sites[module, site.instruction] = resolution.unknown_at
                grants.by_module[module].append(Grant(site.address, None, (), name))
                continue

        # After a stop, the kernel continues such a call under another number.
        if numbers & _RESUMABLE:
            numbers.add(NUMBERS["restart_syscall"])
        grants.by_module[module] += (
            Grant(site.address, number, _constraints(site, number), name)
            for number in numbers
            if not is_foreign(number)
        )
    return grants
