"""Looks up the call chains by which a program reaches its system call sites."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from asc.explain.debug_names import debug_names
from policygen.policy import Grant, ObjectPolicy, Policy
from policygen.syscalls.table import SYSCALL_SIZE, Constraint, name_of
from rewriter.hardened import Hardened


@dataclass(frozen=True)
class Route:
    """One call at one site, with the arguments that one call chain gives it."""

    item: ObjectPolicy
    grant: Grant
    constraints: tuple[Constraint, ...]
    # The index of the chain's last link in the policy. A site in the vDSO has no chain.
    link: int | None

    @property
    def call(self) -> str:
        return "any call" if self.grant.number is None else name_of(self.grant.number)

    @property
    def address(self) -> str | None:
        return hex(self.grant.site - SYSCALL_SIZE) if self.grant.site else None

    @property
    def place(self) -> str:
        return "+".join(filter(None, (self.item.path.name, self.address)))


def routes_to(item: ObjectPolicy, grant: Grant) -> Iterator[Route]:
    for link, argument, values in grant.routes or [(None, None, ())]:
        own = (
            replace(c, values=values) if c.argument == argument else c for c in grant.constraints
        )
        yield Route(item, grant, tuple(own), link)


def all_routes(policy: Policy) -> list[Route]:
    return [route for item in policy.objects for g in item.grants for route in routes_to(item, g)]


@dataclass(frozen=True)
class Step:
    """One function or table in a call chain. The field names are keys of the JSON output."""

    object: str
    address: str
    name: str | None
    kind: str  # This is "function" or "data".
    reached_by: str  # This is "root", "call" or "pointer".
    root: str | None  # For the first step of a chain, the reason why it is reachable.

    @property
    def place(self) -> str:
        return f"{Path(self.object).name}+{self.address}"


class Chains:
    """The call chains of one policy, with names from debug files where this host has them."""

    def __init__(self, hardened: Hardened) -> None:
        self._hardened, self._links = hardened, hardened.policy.links
        self._names: dict[str, dict[int, str]] = {}

    def indexes(self, last: int | None) -> list[int]:
        """Returns the indexes of a chain's links, from its root to `last`."""
        found = []
        while last is not None:
            found.append(last)
            last = self._links[last].before
        return found[::-1]

    def step(self, index: int) -> Step:
        link = self._links[index]
        if not link.name and link.object not in self._names:
            self._names[link.object] = debug_names(self._hardened, link.object)
        return Step(
            object=link.object,
            address=hex(link.address),
            name=link.name or self._names[link.object].get(link.address),
            kind="data" if link.is_data else "function",
            reached_by="root" if link.before is None else "call" if link.is_called else "pointer",
            root=link.root or None,
        )

    def steps(self, route: Route) -> list[Step]:
        return [self.step(index) for index in self.indexes(route.link)]

    def own_steps(self, route: Route) -> int:
        """Counts the steps that lie in the program itself, and not in a library."""
        program = str(self._hardened.policy.objects[0].path)
        return sum(self._links[index].object == program for index in self.indexes(route.link))
