"""The result of the analysis: which calls each site may make."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from policygen.arch.unwinding import Frame
from policygen.metapolicy.checks import Checks
from policygen.plugins.queries import PluginSearch
from policygen.policy.children import Children
from policygen.policy.detours import Footprint
from policygen.policy.encryption import Encryption
from policygen.policy.plugins import LoadChecks, Plugin
from policygen.policy.protection import Protection
from policygen.policy.recipe import Recipe
from policygen.policy.rules import RuleSet
from policygen.syscalls.table import BY_NUMBER, FAMILIES, Constraint, name_of


class Role(Enum):
    """How an object gets into the process."""

    PROGRAM = auto()
    VDSO = auto()
    STARTUP = auto()  # a library that the loader maps before the program starts
    LATE = auto()  # a library that may be loaded at run time
    DETACHED = auto()  # a library that a static program may load at run time


class Link(NamedTuple):
    """One step of a call chain that leads to a site: a function or a table of pointers."""

    before: int | None  # the index of the link that leads here, which is always lower
    object: str  # the file, spelled as `ObjectPolicy.path` is in a hardened file
    address: int
    name: str
    is_data: bool
    is_called: bool  # the link before it calls it, and doesn't merely take its address
    root: str  # why it is reachable, if no link leads here


class Route(NamedTuple):
    """One call chain to a site."""

    link: int  # the index of the chain's last link, which holds the site
    argument: int | None = None
    values: tuple[int, ...] = ()  # the values that this chain passes as that argument


@dataclass(frozen=True)
class Grant:
    """Permission to make one system call at one site. It is stored as a descriptor."""

    site: int  # the address after the instruction
    number: int | None  # None for any
    constraints: tuple[Constraint, ...] = ()
    function: str = ""
    routes: tuple[Route, ...] = ()


@dataclass(frozen=True)
class ObjectPolicy:
    """The part of a policy that covers one file."""

    path: Path
    role: Role
    digest: bytes
    code_shift: int  # its code's file offset minus its address
    grants: tuple[Grant, ...]
    frames: tuple[Frame, ...] = ()
    footprint: Footprint | None = None  # with detours, for a late library and a file that has some


@dataclass(frozen=True)
class Policy:
    """All that the analysis has decided about a program."""

    objects: tuple[ObjectPolicy, ...]  # the program first
    denied: dict[int, str]  # number -> the file and line that deny it
    kills_denied: bool
    allows_plugins: bool  # it may load libraries that were not analysed
    keeps_sigsys: bool  # the program may not replace the runtime's SIGSYS handler
    tracer_reasons: tuple[str, ...]  # why it needs the tracer if a helper admits it
    warnings: tuple[str, ...]
    rules: RuleSet = field(default_factory=RuleSet)
    kernel_obstacles: tuple[str, ...] = ()  # why the kernel verifier can't enforce the policy
    tracer_reasons_beside_kernel: tuple[str, ...] = ()
    has_detours: bool = False  # the runtime's detours take the tracer's place
    detour_obstacles: tuple[str, ...] = ()  # why they can't
    has_zone: bool = False  # it executes others, and its filter binds only its own address zone
    children: Children | None = None  # None if a child may make any call, or there is no exec
    plugins: tuple[Plugin, ...] = ()
    plugin_search: PluginSearch | None = None
    open_cause: str = ""  # why every export is allowed, as a clause
    load_checks: LoadChecks | None = None  # None if nothing is checked when a library is loaded
    checks_upgrades: bool = False  # a changed late library is left to those checks
    links: tuple[Link, ...] = ()
    starts_with_writable_code: bool = False  # in the stack or a segment of any file
    protection: Protection | None = None
    checks: Checks | None = None
    encryption: Encryption | None = None
    numbers_when_stale: bool = False
    frequent_by_number: bool = False  # `site_checks: critical`
    allows_io_uring: bool = False
    redirects_execs: bool = False  # a service copy, whose runtime diverts libc's execve
    recipe: Recipe = field(default_factory=Recipe)
    surroundings: str = ""  # see `recipe.surroundings`
    uses_origin: bool = False  # a search path has $ORIGIN; this is not stored

    def numbers(self) -> set[int | None]:
        return {grant.number for item in self.objects for grant in item.grants}

    def allowed_calls(self) -> list[str]:
        """Returns the names of the calls that the program may make.

        A site that takes any number, or a library that was not analysed, allows all that aren't
        denied.
        """
        reachable = self.numbers()
        numbers = {number for number in reachable if number is not None}
        if None in reachable or self.allows_plugins:
            numbers |= BY_NUMBER.keys()
        return sorted(map(name_of, numbers - self.denied.keys() - self.unavailable_calls()))

    def unavailable_calls(self) -> frozenset[int]:
        """Returns the calls that fail with ENOSYS even at their own sites."""
        return frozenset() if self.allows_io_uring else FAMILIES["io_uring"]

    def without_detours(self, *obstacles: str) -> "Policy":
        """Returns the policy for a start under the tracer, with the reasons for that."""
        return replace(
            self,
            objects=tuple(replace(item, footprint=None) for item in self.objects),
            has_detours=False,
            detour_obstacles=(*self.detour_obstacles, *obstacles),
            has_zone=False,
        )

    def late_libraries_with_sites(self) -> list[ObjectPolicy]:
        """Returns the libraries that load after admission and make calls of their own."""
        return [o for o in self.objects if o.grants and o.role in (Role.LATE, Role.DETACHED)]
