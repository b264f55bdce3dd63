"""Appends one segment to an ELF file. No original address or file offset moves."""

from ctypes import sizeof
from dataclasses import dataclass, field
from itertools import pairwise

from policygen.elf.file import (
    PAGE_SIZE,
    PF_R,
    PF_X,
    PT_GNU_EH_FRAME,
    PT_GNU_PROPERTY,
    PT_LOAD,
    PT_NOTE,
    PT_NULL,
    PT_PHDR,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_NOBITS,
    SHT_PROGBITS,
    ElfFile,
    FileHeader,
    Section,
    Segment,
)

# The first covers the whole segment, unless the second has to lie within it.
SECTION_NAMES = (b".asc", b".asc.eh_frame_hdr", b".asc.table")


def align(value: int, boundary: int) -> int:
    return -(-value // boundary) * boundary


def _spare_header(elf: ElfFile) -> Segment | None:
    """One that nothing reads at run time. Tools find notes by their sections."""
    unused = elf.segment(PT_NULL)
    notes = [segment for segment in elf.segments if segment.type == PT_NOTE]
    # The note with the build id goes last, since core dumps are matched by it.
    properties = elf.segment(PT_GNU_PROPERTY)
    twins = [note for note in notes if properties and note.vaddr == properties.vaddr]
    return unused or next(iter(twins + notes), None)


def _mergeable(elf: ElfFile) -> bool:
    """Whether the loader's tables, and nothing else, have a segment just before the code's."""
    if len(elf.loads) < 2 or not elf.sections:
        return False
    tables, code = elf.loads[:2]
    contents = [s for s in elf.sections if s.flags & SHF_ALLOC and s.addr < code.vaddr]
    return (
        (tables.flags, code.flags) == (PF_R, PF_R | PF_X)
        and tables.vaddr - tables.offset == code.vaddr - code.offset
        and all(s.type != SHT_PROGBITS or s is elf.section(".interp") for s in contents)
    )


def _without_padding(elf: ElfFile, load: Segment) -> Segment:
    """`strip` leaves trailing zeros to the .bss, and must find nothing to change."""
    inside = (s for s in elf.sections if load.vaddr <= s.addr < load.vaddr + load.filesz)
    ends = [s.addr + s.size for s in inside if s.type != SHT_NOBITS]
    trimmed = Segment.from_buffer_copy(load)
    if ends and load.memsz > load.filesz and not any(elf.read(max(ends), load.filesz)):
        trimmed.filesz = min(load.filesz, max(ends) - load.vaddr)
    return trimmed


def _kept_segments(elf: ElfFile) -> list[Segment]:
    """One fewer than the file has, wherever that is possible."""
    dropped = _spare_header(elf)
    loads = {id(load): _without_padding(elf, load) for load in elf.loads}
    if not dropped and _mergeable(elf):
        # As linkers laid files out before they had -z separate-code.
        tables, dropped = elf.loads[:2]
        merged = loads[id(tables)]
        merged.flags = dropped.flags
        merged.filesz = dropped.vaddr + dropped.filesz - tables.vaddr
        merged.memsz = dropped.vaddr + dropped.memsz - tables.vaddr
    return [loads.get(id(segment), segment) for segment in elf.segments if segment is not dropped]


def _trailer(elf: ElfFile) -> bytes:
    """Data after the ELF content, which self-extracting programs find from the file's end."""
    header = elf.header
    ends = [header.shoff + header.shnum * header.shentsize]
    ends += (segment.offset + segment.filesz for segment in elf.segments)
    ends += (s.offset + s.size for s in elf.sections if s.type != SHT_NOBITS)
    return elf.data[max(ends) :]


@dataclass(frozen=True)
class Extension:
    """Where the new segment goes, and how the file comes to describe it."""

    elf: ElfFile
    edits: dict[int, bytes] = field(default_factory=dict)  # to the original's code, by address
    unwind_index: range | None = None  # within the segment: it replaces the original's

    @property
    def address(self) -> int:
        last = self.elf.loads[-1]
        return align(last.vaddr + last.memsz, PAGE_SIZE)

    @property
    def offset(self) -> int:
        return align(len(self.elf.data), PAGE_SIZE)

    @property
    def moved_headers_size(self) -> int:
        """Room for the program headers in the segment, if the old table has no spare one."""
        count = len(_kept_segments(self.elf)) + 1
        return count * sizeof(Segment) if count > len(self.elf.segments) else 0

    @property
    def overwritten(self) -> list[range]:
        """The parts of the original file that `apply` may change."""
        header = self.elf.header
        segments = range(header.phoff, header.phoff + header.phnum * sizeof(Segment))
        offsets = ((self.elf.offset_of(address), len(code)) for address, code in self.edits.items())
        edited = (range(offset, offset + size) for offset, size in offsets)
        return [range(sizeof(header)), segments, self._loaded_section_table, *edited]

    @property
    def _loaded_section_table(self) -> range:
        """Go's linker puts it inside a segment, where `strip` would clear it later."""
        start = self.elf.header.shoff
        is_loaded = any(load.offset <= start < load.offset + load.filesz for load in self.elf.loads)
        return range(start, start + is_loaded * len(self.elf.sections) * sizeof(Section))

    def apply(self, content: bytes, entry: int, headers_at: int) -> bytes:
        """`entry` and `headers_at` count from the start of `content`."""
        data = bytearray(self.elf.data.ljust(self.offset, b"\0") + content)
        for address, code in self.edits.items():
            offset = self.elf.offset_of(address)
            data[offset : offset + len(code)] = code
        header = FileHeader.from_buffer_copy(data)
        header.entry = self.address + entry
        cleared = self._loaded_section_table
        data[cleared.start : cleared.stop] = bytes(len(cleared))

        segments = self._segments(len(content), headers_at)
        if self.moved_headers_size:
            header.phoff = self.offset + headers_at
        header.phnum = len(segments)
        table = b"".join(map(bytes, segments))
        data[header.phoff : header.phoff + len(table)] = table

        if self.elf.sections:
            self._add_sections(data, header, len(content))
        data[: sizeof(header)] = bytes(header)
        return bytes(data) + _trailer(self.elf)

    def _segments(self, size: int, headers_at: int) -> list[Segment]:
        def segment_at(start: int, length: int, kind: int, flags: int, alignment: int) -> Segment:
            address = self.address + start
            return Segment(
                kind, flags, self.offset + start, address, address, length, length, alignment
            )

        segments = _kept_segments(self.elf)
        if moved := self.moved_headers_size:
            segments = [
                segment_at(headers_at, moved, s.type, s.flags, s.align) if s.type == PT_PHDR else s
                for s in segments
            ]
        if index := self.unwind_index:
            moved_index = segment_at(index.start, len(index), PT_GNU_EH_FRAME, PF_R, 4)
            segments = [moved_index if s.type == PT_GNU_EH_FRAME else s for s in segments]
        # Loaders need the loadable segments in order of address.
        last = max(i for i, segment in enumerate(segments) if segment.type == PT_LOAD)
        flags = PF_R | PF_X
        segments.insert(last + 1, segment_at(0, size, PT_LOAD, flags, PAGE_SIZE))
        return segments

    def _add_sections(self, data: bytearray, header: FileHeader, size: int) -> None:
        """`strip` and its like drop whatever no section covers."""
        sections = [Section.from_buffer_copy(section) for section in self.elf.sections]
        names = sections[header.shstrndx]
        text = self.elf.data[names.offset : names.offset + names.size]
        index = self.unwind_index
        bounds = (0, index.start, index.stop, size) if index else (0, size)
        for name, (start, end) in zip(SECTION_NAMES, pairwise(bounds), strict=False):
            sections.append(
                Section(
                    name=len(text),
                    type=SHT_PROGBITS,
                    flags=SHF_ALLOC | SHF_EXECINSTR,
                    addr=self.address + start,
                    offset=self.offset + start,
                    size=end - start,
                    addralign=4 if start else PAGE_SIZE,
                )
            )
            text += name + b"\0"
        names.offset, names.size = len(data), len(text)
        data += text
        data += bytes(-len(data) % 8)
        header.shoff, header.shnum = len(data), len(sections)
        data += b"".join(map(bytes, sections))
