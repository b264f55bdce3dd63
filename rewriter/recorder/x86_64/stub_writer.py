"""Implements the `StubWriter` of rewriter.recorder.arch."""

from collections.abc import Iterable

from policygen.policy.protection import Patches
from rewriter.recorder.stubs import Entrance, Recorder, Slots, WrittenStubs
from rewriter.recorder.x86_64.assembly import Assembly, Row
from rewriter.recorder.x86_64.entrances import as_edits, write_stubs
from rewriter.recorder.x86_64.stubs import Stubs
from rewriter.recorder.x86_64.unwinding import Frames


class StubWriter:
    def __init__(self) -> None:
        # This holds each file's unwinding rows, and the slot with its load bias.
        self._written: list[tuple[list[Row], int | None]] = []

    def write(
        self, address: int, patches: Patches, recorder: Recorder, slots: Slots | None
    ) -> WrittenStubs:
        code = Assembly(address)
        stubs = Stubs(code, patches, recorder, slots)
        entrances = list(write_stubs(stubs, patches.detours, is_far=slots is not None))
        held_hook = None if slots else stubs.write_held_hook()
        self._written.append((code.rows, slots.start if slots else None))
        return WrittenStubs(bytes(code.code), entrances, held_hook)

    def edits(self, entrances: Iterable[Entrance]) -> dict[int, bytes]:
        return as_edits(entrances)

    def eh_frame(self, address: int) -> bytes:
        frames = Frames(address)
        for rows, bias_slot in self._written:
            frames.add(rows, bias_slot)
        return bytes(frames)
