"""Asks Ghidra for the targets of computed jumps and calls that the built-in engine can't follow.

Here Ghidra reads the real code, and it guesses the bounds of switch tables. So its answers only
ever add targets.
"""

from collections import defaultdict
from dataclasses import replace

from policygen.arch.functions import Function
from policygen.arch.interface import MachineCode
from policygen.elf.file import ElfFile
from policygen.facts import Facts
from policygen.facts.extract import extract_facts
from policygen.ghidra.arch import branches_to_sums
from policygen.ghidra.export import Outline
from policygen.ghidra.session import Session


class Discovery:
    def __init__(self, session: Session, elf: ElfFile) -> None:
        self._session, self._elf = session, elf
        self._seen: set[int] = set()
        # Both maps are keyed by the address of the jump or call. The first holds a switch's table
        # and its targets within the function, and the second holds the targets outside.
        self._labels: dict[int, tuple[int, set[int]]] = {}
        self._entries: dict[int, set[int]] = defaultdict(set)
        self.unresolved_jumps: set[int] = set()  # jumps that neither engine can follow

    def extend(self, facts: Facts) -> Facts:
        """Returns the facts with all the functions and switch targets that Ghidra finds."""
        known: set[int] = set()
        while True:
            text = facts.machine_code(self._elf)
            for function in facts.functions:
                self._look_at(text, function)
            if (entries := set().union(*self._entries.values())) == known:
                return self._with_findings(text, facts)
            # The new functions have callees and jumps of their own.
            facts, known = extract_facts(self._elf, entries), entries

    def _look_at(self, text: MachineCode, function: Function) -> None:
        start = function.start
        is_explained = function.labels or function.has_outside_targets or start in text.go.code
        if is_explained or start in self._seen:
            return
        self._seen.add(start)
        if not (branches := branches_to_sums(self._elf, function)):
            return
        outline = self._session.outline(start) or Outline({}, {})
        # If the function's bounds are unknown, a target may just as well be another function.
        instructions = set(
            text.control_flow(function).addresses() if function.has_known_bounds else ()
        )
        for branch in branches:
            targets = (
                {outline.callees[branch.address]} if branch.address in outline.callees else set()
            )
            if switch := outline.switches.get(branch.address):
                if inside := instructions & switch.targets:
                    self._labels[branch.address] = (switch.table, inside)
                targets |= switch.targets - inside
            elif not branch.is_call:
                self.unresolved_jumps.add(branch.address)
            self._entries[branch.address] |= {
                target
                for target in targets - function.takes
                if text.is_code(target) and not text.looks_like_data(target)
            }

    def _with_findings(self, text: MachineCode, facts: Facts) -> Facts:
        changed: dict[int, Function] = {}
        for address in self._entries:
            if original := facts.function_at(address):
                function = changed.get(original.start, original)
                labels = function.labels.copy()
                if address in self._labels:
                    table, targets = self._labels[address]
                    labels[table] = targets.union(labels.get(table, ()))
                takes = function.takes.union(map(text.resolve_plt, self._entries[address]))
                changed[function.start] = replace(function, labels=labels, takes=takes)
        for function in changed.values():
            if function.sites:
                function.sites = text.control_flow(function).sites()
        return replace(facts, functions=[changed.get(f.start, f) for f in facts.functions])
