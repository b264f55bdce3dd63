"""Applies `children`: to the meta-policy before a program's analysis, and to its policy after."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from policygen.analyse import Outcome
from policygen.children.analysis import Analysed, analyse_child
from policygen.children.bound import bound, kill_action
from policygen.children.calls import calls_of, union
from policygen.children.entries import with_exec_entries, with_open_entries
from policygen.children.locate import Hardening, Host, Located, locate
from policygen.elf.file import ElfFile
from policygen.errors import AscError
from policygen.metapolicy.children import ChildList
from policygen.metapolicy.language import MetaPolicy
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.children import Children
from policygen.policy.recipe import Recipe
from policygen.program.modules import Progress
from policygen.program.usage import Usage
from policygen.syscalls.operations import Access, Family
from policygen.syscalls.table import NUMBERS, name_of

_SHELL = "/bin/sh"
# No dynamically linked program starts without these.
_FOR_LOADING = ("openat", "mmap", "read")


class Plan:
    """Analyses the listed programs. Use `meta` for the parent's analysis, and then call `apply`."""

    def __init__(
        self,
        program: ElfFile,
        meta: MetaPolicy,
        recipe: Recipe,
        host: Host,
        facts: Path,
        progress: Progress,
    ) -> None:
        assert meta.children
        self._list: ChildList = meta.children
        self._written, self._recipe, self._facts = meta, recipe, facts
        own_path = recipe.service_program or str(host.own_path.absolute())
        own = [p for p in self._list.paths if os.path.realpath(p) == os.path.realpath(own_path)]
        self._place = recipe.service_root + own_path
        self._warnings: list[str] = []
        self._found = locate((p for p in self._list.paths if p not in own), host.read_hardening)
        # `asc learn` names the original, whose hardened copy may lie elsewhere.
        has_original = any(found.elf and found.elf.data == program.data for found in self._found)
        self._own_paths = [own_path, *own] if own or has_original or not self._list.paths else []
        self._analysed: dict[str, Analysed] = {}
        for found in self._found:
            self._require_usable(found)
            # A refresh vets each file here, and a script or a symlink decides on the bound too.
            if not found.error:
                progress(Path(found.child.path))
            if found.elf:
                self._analysed[found.child.path] = self._analyse(found, progress)
        self._paths = [*self._own_paths, *(found.child.path for found in self._found)]
        self.meta = self._with_entries()

    def _error(self, found: Located, cause: str, remedy: str) -> AscError:
        line = self._list.paths[found.child.interpreter_of or found.child.path]
        return line.error(f"{cause},", remedy)

    def _require_usable(self, found: Located) -> None:
        path, protection = found.child.path, found.hardening and found.hardening.policy.protection
        if protection and protection.variables:
            cause = f"{path} has protected variables, whose worker can't start as a child here"
            raise self._error(found, cause, "list a copy without them, or take out `children`")
        if not found.error:
            return
        line = self._list.paths[path]
        if not line.is_stored:
            raise self._error(found, found.error.cause, found.error.remedy)
        self._warnings.append(f"{line}: {found.error.cause}, so no child gets its calls")

    def _analyse(self, found: Located, progress: Progress) -> Analysed:
        try:
            analysed = analyse_child(found, self._written, self._recipe, self._facts, progress)
        except AscError as error:
            raise self._error(found, error.cause, error.remedy) from error
        denied = [name for name in _FOR_LOADING if NUMBERS[name] in self._written.denied]
        if analysed.loader and denied:
            cause = f"`deny` binds children too, and {found.child.path} needs {denied[0]} to start"
            raise self._error(found, cause, "take that call out of `deny`")
        return analysed

    def _keeps_to_list(self, hardening: Hardening | None) -> bool:
        """Whether a hardened child checks its own execs, against a part of this list."""
        if not hardening or not (own := hardening.policy.children):
            return False
        known = {found.child.real_path for found in self._found}
        return bool(own.names) and known.issuperset(child.real_path for child in own.programs)

    def _unchecked_launchers(self) -> list[str]:
        """Returns the children whose own execs no runtime would check against the list."""
        return [
            found.child.path
            for found in self._found
            if found.elf and self._analysed[found.child.path].executes_others
            if not self._keeps_to_list(found.hardening)
        ]

    def _with_entries(self) -> MetaPolicy:
        meta, analysed = self._written, self._analysed.values()
        is_open = any(each.child.open_cause for each in analysed)
        numbers = None if is_open else frozenset(union(each.calls for each in analysed))
        meta = replace(meta, children=replace(self._list, numbers=numbers))
        if Family.EXEC in meta.restricted or self._unchecked_launchers():
            # Landlock checks the execution of a program's loader as well.
            loaders = (each.loader for each in analysed if each.loader and meta.landlock)
            meta = with_exec_entries(meta, self._list, [*self._paths, *loaders], self._own_paths)
        # An interpreter opens its script, and a hardened program its own file.
        libraries = (path for each in analysed for path, _ in each.child.libraries)
        return with_open_entries(meta, self._list, [*self._paths, *libraries])

    def _names(self) -> tuple[str, ...]:
        if any(Access.EXECUTE in e.access and e.allows_something for e in self._written.entries):
            return ()
        copies = [self._recipe.service_root + path for path in self._paths]
        running = ["/proc/self/exe"] if self._own_paths else []
        return tuple(dict.fromkeys([*self._paths, *copies, *running]))

    def _tracer_cause(self) -> str:
        """No helper can start under a bound, but an ancestor's tracer can admit a child."""
        paths = (found.child.path for found in self._found if self._needs_helper(found))
        return next((f"its child {path} needs a tracer" for path in paths), "")

    def _needs_helper(self, found: Located) -> bool:
        if found.hardening:
            return found.hardening.needs_helper
        may_be_copy = bool(found.elf and self._recipe.service_root)
        return may_be_copy and self._analysed[found.child.path].needs_tracer

    def _findings(self, outcome: Outcome) -> Iterator[str]:
        yield from self._warnings
        for analysed in self._analysed.values():
            if cause := analysed.child.open_cause:
                yield (
                    f"its child {analysed.child.path} is open ({cause}), so every child may make "
                    f"any call that is not denied"
                )
        is_restricted = Family.EXEC in self._written.restricted or self._written.landlock
        if not is_restricted and (launchers := self._unchecked_launchers()):
            yield (
                f"{listing(launchers, shown=3)} can execute other programs, so ascd or a tracer "
                f"checks each exec; `paths: landlock` needs neither"
            )
        usage = Usage(outcome.image, outcome.findings.reach, outcome.loading)
        has_shell = os.path.realpath(_SHELL) in map(os.path.realpath, self._paths)
        starters = [name for name in ("system", "popen") if usage.uses(name)]
        if starters and self._names() and not has_shell:
            yield f"it can call {starters[0]}, which fails unless `children` lists {_SHELL}"
        needed = union(analysed.calls for analysed in self._analysed.values())
        if self._written.kills_denied and (fatal := needed.keys() & self._written.denied.keys()):
            yield f"a child can call {listing(map(name_of, fatal))}, for which `deny` kills it"

    def apply(self, policy: Policy, outcome: Outcome) -> Policy:
        """Adds the bound to the policy of a program that can execute others."""
        if not outcome.findings.executes_others:
            return policy
        own_calls, own_cause = calls_of(outcome, self._facts) if self._own_paths else ({}, "")
        analysed = self._analysed.values()
        is_open = bool(own_cause) or any(each.child.open_cause for each in analysed)
        has_rules = bool(self.meta.restricted or self.meta.machines)
        calls = bound(
            union([own_calls, *(each.calls for each in analysed)]),
            is_open,
            reaches_daemons=bool(self._recipe.service_root or (self._own_paths and has_rules)),
            # A ring would let any other program get round the bound.
            allows_rings=bool(self.meta.io_uring and not self._found),
        )
        programs = (self._analysed.get(found.child.path, found).child for found in self._found)
        children = Children(
            source=str(self._list.line),
            programs=tuple(programs),
            includes_itself=bool(self._own_paths),
            calls=calls,
            is_open=is_open,
            kill_action=kill_action(self._place),
            names=self._names(),
            tracer_cause=self._tracer_cause(),
        )
        warnings = (*policy.warnings, *self._findings(outcome))
        return replace(policy, children=children, warnings=warnings)
