"""`make patching` counts how many accesses to global variables the patcher can redirect."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.harness.debian import debian_program
from policygen.arch.accesses import DEEP_SEARCH
from policygen.arch.detours import Detour
from policygen.arch.x86_64.detours import place_detours
from policygen.arch.x86_64.flow import Text
from policygen.arch.x86_64.global_accesses import Globals
from policygen.arch.x86_64.listing import Listing
from policygen.elf.file import PF_X, ElfFile, align, read_elf
from policygen.facts.extract import extract_facts
from policygen.policy.protection import Patches
from rewriter.elf.append import Extension
from rewriter.recorder.stubs import Recorder
from rewriter.recorder.x86_64.assembly import Assembly
from rewriter.recorder.x86_64.entrances import as_edits, write_stubs
from rewriter.recorder.x86_64.stubs import Stubs


def listing_of(program: Path) -> Listing:
    elf = read_elf(program)
    facts = extract_facts(elf)
    return Listing(Text(elf, facts.slots, facts.no_return, facts.go), facts)


def global_accesses(listing: Listing) -> set[int]:
    """Returns the sites that access global data, including constants and the loader's tables."""
    found, loads = Globals(listing), listing.text.elf.loads
    data = (range(s.vaddr, s.vaddr + s.memsz) for s in loads if not s.flags & PF_X)
    return {
        access.site for extent in data for access in found.uses_of(extent, DEEP_SEARCH).accesses
    }


def empty_stubs(elf: ElfFile, detours: Sequence[Detour]) -> bytes:
    """Returns the file patched with stubs that do nothing, and with no runtime or policy."""
    extension = Extension(elf)
    code = Assembly(extension.address)
    stubs = Stubs(code, Patches(elf, tuple(detours)), Recorder({}, 0, lambda _use, _op: 0))
    extension = replace(extension, edits=as_edits(write_stubs(stubs, detours, is_far=False)))
    headers_at = align(len(code.code), 8)
    content = bytes(code.code).ljust(headers_at + extension.moved_headers_size, b"\0")
    return extension.apply(content, elf.header.entry - extension.address, headers_at)


def main() -> None:
    print("| Program | Accesses | Patched | Through an island |\n|---|--:|--:|--:|")
    for name in ("gzip", "bzip2", "sqlite3", "nginx", "redis-server"):
        listing = listing_of(debian_program(name))
        placement = place_detours(listing, sites := global_accesses(listing))
        islands = sum(detour.island is not None for detour in placement.detours)
        print(f"| {name} | {len(sites):,} | {len(sites - placement.failed):,} | {islands:,} |")


if __name__ == "__main__":
    main()
