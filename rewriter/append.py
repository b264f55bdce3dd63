"""Appends one segment to an ELF file. No original address or file offset moves."""

from ctypes import sizeof
from dataclasses import dataclass

from policygen.elf import file as elf_format
from policygen.elf.file import PAGE_SIZE, ElfFile, FileHeader, Section, Segment

SECTION_NAME = b".asc"


def align(value: int, boundary: int) -> int:
    return -(-value // boundary) * boundary


def _spare_header(elf: ElfFile) -> Segment | None:
    """One that nothing reads at run time. Tools find notes by their sections."""
    unused = elf.segment(elf_format.PT_NULL)
    notes = [segment for segment in elf.segments if segment.type == elf_format.PT_NOTE]
    # The note with the build id goes last, since core dumps are matched by it.
    properties = elf.segment(elf_format.PT_GNU_PROPERTY)
    twins = [note for note in notes if properties and note.vaddr == properties.vaddr]
    return unused or next(iter(twins + notes), None)


def _trailer(elf: ElfFile) -> bytes:
    """Data after the ELF content, which self-extracting programs find from the file's end."""
    header = elf.header
    ends = [header.shoff + header.shnum * header.shentsize]
    ends += (segment.offset + segment.filesz for segment in elf.segments)
    ends += (s.offset + s.size for s in elf.sections if s.type != elf_format.SHT_NOBITS)
    return elf.data[max(ends) :]


@dataclass(frozen=True)
class Extension:
    """Where the new segment goes, and how the file comes to describe it."""

    elf: ElfFile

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
        return 0 if _spare_header(self.elf) else (len(self.elf.segments) + 1) * sizeof(Segment)

    def apply(self, content: bytes, entry: int, headers_at: int) -> bytes:
        """`entry` and `headers_at` count from the start of `content`."""
        data = bytearray(self.elf.data.ljust(self.offset, b"\0") + content)
        header = FileHeader.from_buffer_copy(data)
        header.entry = self.address + entry

        segments = self._segments(len(content), headers_at)
        if self.moved_headers_size:
            header.phoff = self.offset + headers_at
        header.phnum = len(segments)
        table = b"".join(map(bytes, segments))
        data[header.phoff : header.phoff + len(table)] = table

        if self.elf.sections:
            self._add_section(data, header, len(content))
        data[: sizeof(header)] = bytes(header)
        return bytes(data) + _trailer(self.elf)

    def _segments(self, size: int, headers_at: int) -> list[Segment]:
        spare, segments = _spare_header(self.elf), []
        flags = elf_format.PF_R | elf_format.PF_X
        for segment in self.elf.segments:
            if segment.type == elf_format.PT_PHDR and not spare:
                address, length = self.address + headers_at, self.moved_headers_size
                place = (self.offset + headers_at, address, address, length, length)
                segments.append(Segment(segment.type, segment.flags, *place, segment.align))
            elif segment is not spare:
                segments.append(segment)
            # Loaders need the loadable segments in order of address.
            if segment is self.elf.loads[-1]:
                place = (self.offset, self.address, self.address, size, size)
                segments.append(Segment(elf_format.PT_LOAD, flags, *place, PAGE_SIZE))
        return segments

    def _add_section(self, data: bytearray, header: FileHeader, size: int) -> None:
        """`strip` and its like drop whatever no section covers."""
        sections = [Section.from_buffer_copy(section) for section in self.elf.sections]
        names = sections[header.shstrndx]
        text = self.elf.data[names.offset : names.offset + names.size]
        sections.append(
            Section(
                name=len(text),
                type=elf_format.SHT_PROGBITS,
                flags=elf_format.SHF_ALLOC | elf_format.SHF_EXECINSTR,
                addr=self.address,
                offset=self.offset,
                size=size,
                addralign=PAGE_SIZE,
            )
        )
        names.offset, names.size = len(data), len(text) + len(SECTION_NAME) + 1
        data += text + SECTION_NAME + b"\0"
        data += bytes(-len(data) % 8)
        header.shoff, header.shnum = len(data), len(sections)
        data += b"".join(map(bytes, sections))
