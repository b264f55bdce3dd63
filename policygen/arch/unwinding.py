"""What the verifier needs in order to walk a program's stack."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    """How to unwind from the return addresses `first` to `last`, both included."""

    first: int
    last: int
    uses_frame_pointer: bool  # else `size` counts from the stack pointer
    size: int  # the distance to the caller's stack pointer
    saved_frame_pointer: int  # its offset from there, or zero if the register still holds it
