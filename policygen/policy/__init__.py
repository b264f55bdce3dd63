"""The result of the analysis: which calls each site may make."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from policygen.arch.unwinding import Frame
from policygen.metapolicy.checks import Checks
from policygen.policy.encryption import Encryption
from policygen.policy.protection import Protection
from policygen.policy.recipe import Recipe
from policygen.policy.rules import RuleSet
from policygen.syscalls.table import BY_NUMBER, FAMILIES, Constraint, name_of


class Role(Enum):
    PROGRAM = auto()
    VDSO = auto()
    STARTUP = auto()
    LATE = auto()
    DETACHED = auto()  # late, for a static program


class Link(NamedTuple):
    """A function, or a table of pointers, on the way to a site."""

    before: int | None  # the index of the link that leads here, which is always lower
    object: str  # as `ObjectPolicy.path` is read back
    address: int
    name: str
    is_data: bool
    is_called: bool  # by the link before it, which otherwise has its address
    root: str  # why it is reachable, if no link leads here


class Route(NamedTuple):
    """One way to a site."""

    link: int  # the index of the last one, which holds the site
    argument: int | None = None
    values: tuple[int, ...] = ()  # of that argument: those that are chosen on this way


@dataclass(frozen=True)
class Grant:
    site: int  # the address after the instruction
    number: int | None  # None for any
    constraints: tuple[Constraint, ...] = ()
    function: str = ""
    routes: tuple[Route, ...] = ()


@dataclass(frozen=True)
class ObjectPolicy:
    path: Path
    role: Role
    digest: bytes
    code_shift: int  # its code's file offset minus its address
    grants: tuple[Grant, ...]
    frames: tuple[Frame, ...] = ()


@dataclass(frozen=True)
class Policy:
    objects: tuple[ObjectPolicy, ...]  # the program first
    denied: dict[int, str]  # number -> the file and line that deny it
    kills_denied: bool
    allows_plugins: bool
    keeps_sigsys: bool
    tracer_reasons: tuple[str, ...]
    warnings: tuple[str, ...]
    rules: RuleSet = field(default_factory=RuleSet)
    kernel_obstacles: tuple[str, ...] = ()  # why ascd must leave it to the tracer
    tracer_reasons_beside_kernel: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    starts_with_writable_code: bool = False  # a stack or a segment, of any file
    protection: Protection | None = None
    checks: Checks | None = None
    encryption: Encryption | None = None
    numbers_when_stale: bool = False
    recipe: Recipe = field(default_factory=Recipe)
    surroundings: str = ""
    uses_origin: bool = False  # for the installer alone: it is not stored

    def numbers(self) -> set[int | None]:
        return {grant.number for item in self.objects for grant in item.grants}

    def allowed_calls(self) -> list[str]:
        """A site that takes any number, or a library that was not analysed, allows them all."""
        reachable = self.numbers()
        numbers = {number for number in reachable if number is not None}
        if None in reachable or self.allows_plugins:
            numbers |= BY_NUMBER.keys()
        return sorted(map(name_of, numbers - self.denied.keys() - FAMILIES["io_uring"]))

    def late_libraries_with_sites(self) -> list[ObjectPolicy]:
        """Their addresses are unknown at admission, so a tracer must judge their calls."""
        return [o for o in self.objects if o.grants and o.role in (Role.LATE, Role.DETACHED)]
