"""What is true of one ELF file, whichever program loads it. This is what the cache holds."""

from dataclasses import dataclass, field

from policygen.arch.functions import CodeMap
from policygen.arch.interface import ISA, MachineCode
from policygen.elf.dynamic import Dependencies, ExportTraits
from policygen.elf.file import ElfFile


@dataclass(frozen=True)
class Facts(CodeMap):
    digest: bytes
    dependencies: Dependencies
    export_traits: ExportTraits
    names: dict[int, str]
    copies: tuple[str, ...]
    # From Ghidra, by the address of a system call, call or jump and then by register: every
    # constant that all 64 bits can hold just before that instruction.
    ghidra_values: dict[int, dict[int, frozenset[int]]] = field(default_factory=dict)
    # Pickled, by the function's start. An install adds those that it needs.
    summaries: dict[int, bytes] = field(default_factory=dict, compare=False)

    def machine_code(self, elf: ElfFile) -> MachineCode:
        """`elf` is the file that these facts are about."""
        return ISA.machine_code(elf, self.slots, self.no_return, self.go)
