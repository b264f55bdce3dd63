"""What a policy says about the programs that are executed below it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from policygen.plugins.queries import PluginSearch
from policygen.syscalls.table import Constraint


class ChildCall(NamedTuple):
    """One case of the children's bound. The first case that matches a call decides."""

    number: int
    argument: int | None = None  # With this, the case needs `value` in that argument's low word.
    value: int = 0
    error: int = 0  # The call fails with this errno. Zero allows it.


@dataclass(frozen=True)
class Child:
    """A program that may be executed, as it was when it was analysed."""

    path: str
    real_path: str  # empty if there was no such file
    fingerprint: str = ""
    interpreter_of: str = ""  # the script that has brought it, if it is not listed itself
    libraries: tuple[tuple[str, str], ...] = ()  # each with its digest
    plugin_search: PluginSearch | None = None
    open_cause: str = ""  # why it may make any call, as a clause

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Child":
        search = fields["plugin_search"]
        return Child(
            path=str(fields["path"]),
            real_path=str(fields["real_path"]),
            fingerprint=str(fields["fingerprint"]),
            interpreter_of=str(fields["interpreter_of"]),
            libraries=tuple((str(path), str(digest)) for path, digest in fields["libraries"]),
            plugin_search=search and PluginSearch.from_json(search),
            open_cause=str(fields["open_cause"]),
        )


@dataclass(frozen=True)
class Children:
    """The programs that may be executed, and the bound: the calls that all descendants may make."""

    source: str  # the key's file and line
    programs: tuple[Child, ...]
    includes_itself: bool
    calls: tuple[ChildCall, ...]  # sorted by number; the policy's `deny` comes before them
    is_open: bool  # A call that matches no case is allowed.
    kill_action: int  # The kernel logs this answer of the filter, which thus identifies the policy.
    # Each exec of the program is checked against these. There are none if `exec` entries allow
    # further files, since their rule then decides.
    names: tuple[str, ...]
    tracer_cause: str  # why the program needs a tracer for a child's sake, as a clause

    def allows(self, number: int) -> bool:
        """Whether a descendant may make this call with some arguments, unless it is denied."""
        cases = [case for case in self.calls if case.number == number]
        return any(not case.error for case in cases) if cases else self.is_open

    def constraints(self, number: int) -> tuple[Constraint, ...]:
        """Returns the values to which the bound limits a call that it allows."""
        cases = [case for case in self.calls if case.number == number and not case.error]
        if not cases or cases[0].argument is None:
            return ()
        return (Constraint(cases[0].argument, 32, tuple(case.value for case in cases)),)

    def files(self) -> set[str]:
        """Returns the paths of all files whose upgrade may change the bound."""
        libraries = (path for child in self.programs for path, _ in child.libraries)
        return {*(child.path for child in self.programs), *libraries}

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Children":
        return Children(
            source=str(fields["source"]),
            programs=tuple(map(Child.from_json, fields["programs"])),
            includes_itself=bool(fields["includes_itself"]),
            calls=tuple(
                ChildCall(int(number), argument and int(argument), int(value), int(error))
                for number, argument, value, error in fields["calls"]
            ),
            is_open=bool(fields["is_open"]),
            kill_action=int(fields["kill_action"]),
            names=tuple(map(str, fields["names"])),
            tracer_cause=str(fields["tracer_cause"]),
        )
