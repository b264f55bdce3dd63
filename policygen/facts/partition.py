"""Splits a file's code into functions, and decodes each from start to end."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from policygen.arch.functions import Function, Sweep
from policygen.arch.interface import ISA
from policygen.elf.file import ElfFile
from policygen.elf.frames import FrameDescription

FUNCTION_ALIGNMENT = 16


class Partition:
    def __init__(
        self, elf: ElfFile, frames: Iterable[FrameDescription], known_starts: set[int]
    ) -> None:
        """Splits the code. Where two `frames` overlap, the earlier one wins."""
        self._elf = elf
        self.instructions: set[int] = set()  # the start of each linearly decoded instruction
        self._pieces: dict[tuple[int, int], Sweep] = {}
        bounded = _disjoint(elf, frames)
        self.sweeps = [
            self._sweep(Function(f.start, f.end, True, f.exception_table)) for f in bounded
        ]

        # Code without bounds is cut wherever something calls it or takes its address.
        gaps = list(_gaps(elf, bounded))
        references = [sweep.references for sweep in self.sweeps]
        references += (ISA.references(elf, gap) for gap in gaps)
        cuts = sorted(known_starts.union(*(r.calls | r.pointers for r in references)))
        pieces = self._cut(gaps, cuts)
        # A function that only tail calls reach is a jump's target in another piece.
        tail_calls = {
            target
            for sweep in self.sweeps + pieces
            for target in sweep.references.jumps
            if target % FUNCTION_ALIGNMENT == 0 and target not in sweep.function
        }
        self.sweeps += self._cut(
            [range(p.function.start, p.function.end) for p in pieces], sorted(tail_calls)
        )
        self.sweeps.sort(key=lambda sweep: sweep.function.start)
        self._starts = [sweep.function.start for sweep in self.sweeps]

    def sweep_at(self, address: int) -> Sweep | None:
        index = bisect_right(self._starts, address) - 1
        return (
            self.sweeps[index] if index >= 0 and address < self.sweeps[index].function.end else None
        )

    def _cut(self, gaps: list[range], cuts: list[int]) -> list[Sweep]:
        pieces = []
        for gap in gaps:
            inside = cuts[bisect_right(cuts, gap.start) : bisect_left(cuts, gap.stop)]
            for bounds in zip([gap.start, *inside], [*inside, gap.stop], strict=True):
                if bounds not in self._pieces:
                    self._pieces[bounds] = self._sweep(Function(*bounds))
                pieces.append(self._pieces[bounds])
        return pieces

    def _sweep(self, function: Function) -> Sweep:
        sweep, addresses = ISA.sweep(self._elf, function)
        self.instructions.update(addresses)
        return sweep


def _disjoint(elf: ElfFile, frames: Iterable[FrameDescription]) -> list[FrameDescription]:
    kept: list[FrameDescription] = []
    starts: list[int] = []
    for frame in frames:
        index = bisect_right(starts, frame.start)
        if (
            any(c.start <= frame.start < frame.end <= c.stop for c in elf.code_ranges)
            and (index == 0 or kept[index - 1].end <= frame.start)
            and (index == len(kept) or frame.end <= starts[index])
        ):
            kept.insert(index, frame)
            starts.insert(index, frame.start)
    return kept


def _gaps(elf: ElfFile, frames: list[FrameDescription]) -> Iterator[range]:
    """Yields the ranges of code that no frame covers."""
    position = 0
    for code in elf.code_ranges:
        position = max(position, code.start)
        for frame in frames:
            if frame.start in code:
                if position < frame.start:
                    yield range(position, frame.start)
                position = frame.end
        if position < code.stop:
            yield range(position, code.stop)
            position = code.stop
