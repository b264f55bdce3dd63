"""What is true of one ELF file, whichever program loads it. This is what the cache holds."""

from dataclasses import dataclass, field

from policygen.arch.functions import CodeMap
from policygen.arch.interface import ISA, MachineCode
from policygen.elf.dynamic import Dependencies, ExportTraits
from policygen.elf.file import ElfFile


@dataclass(frozen=True)
class Facts(CodeMap):
    """A file's call graph, with what the loader needs to know about the file."""

    digest: bytes
    dependencies: Dependencies
    export_traits: ExportTraits
    names: dict[int, str]  # of functions, by address
    copies: tuple[str, ...]  # the libraries' variables that the loader copies into this file
    # The constants that Ghidra has found for a whole register just before a system call, call or
    # jump. They are keyed by the instruction's address, and then by register.
    ghidra_values: dict[int, dict[int, frozenset[int]]] = field(default_factory=dict)
    # The pickled summaries, by the function's start. Each install adds those that it needs.
    summaries: dict[int, bytes] = field(default_factory=dict, compare=False)

    def machine_code(self, elf: ElfFile) -> MachineCode:
        """Returns the code of `elf`, which must be the file that these facts are about."""
        return ISA.machine_code(elf, self.slots, self.no_return, self.go)
