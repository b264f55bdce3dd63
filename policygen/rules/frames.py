"""Selects the unwinding rules that lead from a system call back to its caller in the program."""

from policygen.arch.unwinding import Frame
from policygen.program.modules import Module, Place
from policygen.rules.backward_slices import Point
from policygen.rules.origins import Analysis
from policygen.rules.unwinder import Unwinder
from policygen.syscalls.table import NUMBERS


class Frames:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._unwinders = {m: Unwinder(m) for m in analysis.image.modules}

    def at(self, point: Point) -> Frame | None:
        if point.returns_to is None:
            return None
        return self._unwinders[point.module].frame_at(point.function, point.returns_to)

    def for_calls(self, numbers: set[int], wrappers: set[Point]) -> dict[Module, tuple[Frame, ...]]:
        """Returns each module's unwinding rules for caller checks on these system calls.

        The program gets rules only for its wrappers. A library gets them for all its reachable
        code, since a call through a pointer may lead anywhere.
        """
        analysis = self._analysis
        # The caller of an exec in posix_spawn's child is found from the parent's clone.
        near = self._leading_to(numbers | {NUMBERS["clone"]})
        passed = sorted(filter(None, map(self.at, wrappers)), key=lambda frame: frame.first)
        frames = {analysis.image.program: tuple(passed)}
        for module in analysis.image.modules[1:]:
            if module not in analysis.loading.parts_of_libc:
                live = (
                    f for f in module.facts.functions if (module, f.start) in analysis.reach.live
                )
                functions = ((f, (module, f.start) in near) for f in live)
                frames[module] = tuple(self._unwinders[module].frames(functions))
        return frames

    def _leading_to(self, numbers: set[int]) -> set[Place]:
        """Returns the functions from which a site of one of these system calls can be reached."""
        pending = [
            (module, function)
            for module, grants in self._analysis.grants.by_module.items()
            for grant in grants
            if (grant.number is None or grant.number in numbers)
            and (function := module.facts.function_at(grant.site - 1))
        ]
        found = {(module, function.start) for module, function in pending}
        for module, function in pending:
            for entry in function.entries:
                for reference in self._analysis.reach.references.get((module, entry), ()):
                    if (place := (reference.module, reference.function.start)) not in found:
                        found.add(place)
                        pending.append((reference.module, reference.function))
        return found
