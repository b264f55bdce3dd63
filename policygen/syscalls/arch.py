"""How system calls differ by architecture. Only this module picks the implementation.

The C build imports this too, so it needs the standard library alone.
"""

from pathlib import Path
from typing import Protocol

from policygen.syscalls.x86_64 import abi


class Abi(Protocol):
    TABLES: Path  # the directory of syscalls.txt, structures.txt and constants.txt
    INSTRUCTION_SIZE: int  # of the instruction that makes a system call
    SECCOMP_NAME: str  # libseccomp's name for the architecture

    def is_foreign(self, number: int) -> bool:
        """Whether the number belongs to another ABI of the same kernel, and so is refused."""


ABI: Abi = abi
