"""What the verifier needs in order to walk a program's stack."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    """How to unwind from the return addresses `first` to `last`."""

    first: int
    last: int
    uses_frame_pointer: bool
    size: int
    saved_frame_pointer: int
