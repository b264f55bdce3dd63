"""What the recorder needs from the architecture. Only this module picks the implementation."""

from collections.abc import Callable, Iterable
from typing import Protocol

from policygen.policy.protection import Patches
from rewriter.recorder.stubs import Entrance, Recorder, Slots, WrittenStubs
from rewriter.recorder.x86_64 import stub_writer


class StubWriter(Protocol):
    """Writes the stubs of a program and its libraries, one file after another."""

    def write(
        self, address: int, patches: Patches, recorder: Recorder, slots: Slots | None
    ) -> WrittenStubs:
        """Assembles one file's stubs for `address`. Only a library has `slots`."""

    def edits(self, entrances: Iterable[Entrance]) -> dict[int, bytes]:
        """Returns the bytes that lead the program's own code into its stubs, by address."""

    def eh_frame(self, address: int) -> bytes:
        """Returns unwinding data for all the stubs so far, to be placed at `address`."""


new_stub_writer: Callable[[], StubWriter] = stub_writer.StubWriter
