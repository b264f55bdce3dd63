"""Where a program's code is interrupted, so that a stub can record an access or hook a call."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class Timing(Enum):
    AT_CALL = auto()  # on each way into the system call's own instruction
    AT_CALLER = auto()  # before the call of a routine that must not be entered half way
    AFTER_FORK = auto()


class Hook(NamedTuple):
    address: int
    timing: Timing
    site: int  # of the system call, as the kernel reports it


@dataclass(frozen=True)
class Detour:
    """Whole instructions that move to a stub. Only the first is a jump's target."""

    address: int
    code: bytes
    island: int | None = None  # where the jump to the stub is, if only a short one fits here


@dataclass
class Placement:
    """The detours for some instructions, and the addresses of those that have no room for one."""

    detours: list[Detour] = field(default_factory=list)
    failed: set[int] = field(default_factory=set)


class NeededHook(NamedTuple):
    """A hook, and the instructions that have to move for it. None if there is no way."""

    hook: Hook
    moved: list[int] | None
