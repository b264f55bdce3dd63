"""Implements the `Abi` of policygen.syscalls.arch."""

from pathlib import Path

TABLES = Path(__file__).parent
INSTRUCTION_SIZE = 2
SECCOMP_NAME = "SCMP_ARCH_X86_64"
_X32_BIT = 0x40000000


def is_foreign(number: int) -> bool:
    # The number -1 has the x32 bit too, but is no call in any ABI.
    return bool(number & _X32_BIT) and number != 0xFFFFFFFF
