"""The ways by which a program reaches its sites, as people read them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from asc.explain.debug_names import debug_names
from policygen.policy import Grant, ObjectPolicy, Policy
from policygen.syscalls.table import SYSCALL_SIZE, Constraint, name_of
from rewriter.hardened import Hardened


@dataclass(frozen=True)
class Way:
    """One call at one site, with the arguments that one chain gives it."""

    item: ObjectPolicy
    grant: Grant
    constraints: tuple[Constraint, ...]
    link: int | None  # None in the vDSO

    @property
    def call(self) -> str:
        return "any call" if self.grant.number is None else name_of(self.grant.number)

    @property
    def address(self) -> str | None:
        return hex(self.grant.site - SYSCALL_SIZE) if self.grant.site else None

    @property
    def place(self) -> str:
        return "+".join(filter(None, (self.item.path.name, self.address)))


def ways_to(item: ObjectPolicy, grant: Grant) -> Iterator[Way]:
    for link, argument, values in grant.routes or [(None, None, ())]:
        own = (
            replace(c, values=values) if c.argument == argument else c for c in grant.constraints
        )
        yield Way(item, grant, tuple(own), link)


def all_ways(policy: Policy) -> list[Way]:
    return [way for item in policy.objects for g in item.grants for way in ways_to(item, g)]


@dataclass(frozen=True)
class Step:
    object: str
    address: str
    name: str | None
    kind: str  # function or data
    reached_by: str  # root, call or pointer
    root: str | None  # why it is reachable, for the first of a chain

    @property
    def place(self) -> str:
        return f"{Path(self.object).name}+{self.address}"


class Chains:
    def __init__(self, hardened: Hardened) -> None:
        self._hardened, self._links = hardened, hardened.policy.links
        self._names: dict[str, dict[int, str]] = {}

    def indexes(self, last: int | None) -> list[int]:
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

    def steps(self, way: Way) -> list[Step]:
        return [self.step(index) for index in self.indexes(way.link)]

    def own_steps(self, way: Way) -> int:
        program = str(self._hardened.policy.objects[0].path)
        return sum(self._links[index].object == program for index in self.indexes(way.link))
