"""Cuts a program's code and read-only data into the pieces that are encrypted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from policygen.elf.arch import PLATFORM
from policygen.elf.extents import merged, pages_of, size_of, without
from policygen.elf.file import (
    PAGE_SIZE,
    PF_W,
    PF_X,
    PT_GNU_EH_FRAME,
    PT_GNU_RELRO,
    PT_LOAD,
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHT_PROGBITS,
    ElfFile,
    Section,
)
from policygen.encryption.early import EarlyUse, find_early
from policygen.errors import AscError
from policygen.limits import MIN_RESIDENT_PAGES
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.encryption import Encryption, Extent, Page
from policygen.program.loading import Loading
from policygen.program.modules import ProcessImage

_PAGING = "its code is decrypted page by page"


def _extent(section: Section) -> range:
    return range(section.addr, section.addr + section.size)


def _loaded(elf: ElfFile, is_code: bool) -> list[Section]:
    loaded = (section for section in elf.sections if section.flags & SHF_ALLOC)
    return [section for section in loaded if bool(section.flags & SHF_EXECINSTR) == is_code]


def _read_only_data(elf: ElfFile) -> list[range]:
    """Returns the read-only data, without the tables that the loader reads.

    Those tables have section types or program headers of their own.
    """
    contents = (s for s in _loaded(elf, False) if s.type in (SHT_PROGBITS, PLATFORM.SHT_UNWIND))
    described = (
        range(segment.vaddr, segment.vaddr + segment.filesz)
        for segment in elf.segments
        if segment.type not in (PT_LOAD, PT_GNU_EH_FRAME, PT_GNU_RELRO)
    )
    return without(map(_extent, contents), [*described, *_outside_constant_segments(elf)])


def _outside_constant_segments(elf: ElfFile) -> list[range]:
    constant = (range(s.vaddr, s.vaddr + s.filesz) for s in elf.loads if not s.flags & PF_W)
    return without([range(1 << 62)], constant)


def _early_data(elf: ElfFile, early: EarlyUse) -> list[range]:
    if early.reads_any_data:
        return _read_only_data(elf)
    # A library may throw through an early function, or take a backtrace from below it.
    names = (".eh_frame_hdr", ".eh_frame", ".gcc_except_table") if early.runs_functions else ()
    return [*early.data, *map(_extent, filter(None, map(elf.section, names)))]


def _pages(elf: ElfFile, code: list[range], data: list[range]) -> Iterator[Page]:
    """Yields each page that holds encrypted bytes, with the pieces that lie in it."""
    pieces: dict[int, list[range]] = defaultdict(list)
    for extent in merged([*code, *data]):
        for page in pages_of([extent]):
            pieces[page].append(range(max(extent.start, page), min(extent.stop, page + PAGE_SIZE)))
    executable = pages_of(range(s.vaddr, s.vaddr + s.filesz) for s in elf.loads if s.flags & PF_X)
    headers = range(elf.loads[0].vaddr, elf.loads[0].vaddr + (elf.loads[0].offset == 0))
    all_code = list(map(_extent, _loaded(elf, True)))
    with_code, with_clear_code = pages_of(code), pages_of(without(all_code, code))
    with_data = pages_of([headers, *map(_extent, _loaded(elf, False))])
    for page, own in sorted(pieces.items()):
        yield Page(
            page,
            tuple(own),
            is_executable=page in executable,
            has_code=page in with_code,
            has_data=page in with_data,
            has_clear_code=page in with_clear_code,
        )


def _require_encryptable(image: ProcessImage) -> None:
    elf = image.program.elf
    if not _loaded(elf, True):
        raise AscError(
            f"{elf.path} has no section table, which would tell its code from the loader's tables",
            "encrypt a build that has one; `strip` keeps it",
        )
    if image.program.facts.dependencies.relocates_code:
        raise AscError(
            f"the loader writes into the code of {elf.path}, so that can't be encrypted",
            "build it with -fPIE, and link it without text relocations",
        )
    pages = [
        pages_of([range(load.vaddr, load.vaddr + load.memsz)])
        for load in elf.loads
        if not load.flags & PF_W
    ]
    pages += (pages_of([range(s.vaddr, s.vaddr + 1)]) for s in elf.loads if s.flags & PF_W)
    if sum(map(len, pages)) > len(set().union(*pages)):
        raise AscError(
            f"segments of {elf.path} share a page, so they can't be mapped anew",
            "link it without -N, -n or a small -z max-page-size",
        )


def _stored(extents: Iterable[range]) -> tuple[Extent, ...]:
    return tuple((extent.start, extent.stop) for extent in extents)


def plan_encryption(image: ProcessImage, early: EarlyUse, resident_pages: int) -> Encryption:
    _require_encryptable(image)
    elf = image.program.elf
    all_code, all_data = list(map(_extent, _loaded(elf, True))), _read_only_data(elf)
    code = without(all_code, [*early.code, *_outside_constant_segments(elf)])
    data = without(all_data, _early_data(elf, early))
    if not code:
        raise AscError(
            f"all the code of {elf.path} is writable, or may run before admission",
            "harden it without --encrypt",
        )
    pages = tuple(_pages(elf, code, data))
    mixed = sum(page.has_code and page.has_data for page in pages)
    if resident_pages and resident_pages < MIN_RESIDENT_PAGES + mixed:
        raise AscError(
            f"{elf.path} has data in {mixed} of its code pages, which can't be evicted",
            f"give --resident-pages {MIN_RESIDENT_PAGES + mixed} or more",
        )
    return Encryption(
        resident_pages,
        code_pages=sum(page.has_code for page in pages),
        mixed_pages=mixed,
        data_pages=sum(not page.has_code for page in pages),
        clear_code=_stored(without(all_code, code)),
        clear_data=_stored(without(all_data, data)),
        pages=pages,
    )


def _warnings(elf: ElfFile, encryption: Encryption) -> Iterator[str]:
    for kind, clear, whole in (
        ("code", encryption.clear_code, size_of(elf.code_ranges)),
        ("read-only data", encryption.clear_data, size_of(_read_only_data(elf))),
    ):
        # Nearly every dynamic program leaves a few bytes in the clear, which needs no warning.
        if (size := size_of(range(*extent) for extent in clear)) > whole // 10:
            yield (
                f"{size / whole:.0%} of its {kind} stays in the clear, since it may be used before "
                f"admission; `asc show` lists the pages"
            )
    if any(map(elf.section, (".symtab", ".debug_info", ".zdebug_info"))):
        yield "its symbols and debugging data are not encrypted; `strip` the original first"


def _lookup_warnings(image: ProcessImage, early: EarlyUse) -> Iterator[str]:
    """Warns that an early dlsym may find an encrypted function.

    Leaving every export in the clear instead would often leave the whole program unencrypted.
    """
    facts = image.program.facts
    exports = (address for versions in facts.exports.values() for address in versions.values())
    if early.dlsym_callers and any(
        facts.function_at(address) and not any(address in clear for clear in early.code)
        for address in exports
    ):
        names = listing({module.path.name for module in early.dlsym_callers}, shown=3)
        yield (
            f"{names} may pass a computed name to dlsym before admission, and the program crashes "
            f"if one of its encrypted functions is called that way; test that it starts"
        )


def with_encryption(
    policy: Policy, image: ProcessImage, loading: Loading, resident_pages: int
) -> Policy:
    """Adds an encryption plan to the policy. A `resident_pages` of zero means no limit."""
    if resident_pages and policy.checks and policy.checks.replays:
        raise AscError(
            "`check: secret` and `check: taint` copy the program's code, so no limit on its plain "
            "pages would hold",
            "leave out --resident-pages, or those checks",
        )
    early = find_early(image, loading)
    encryption = plan_encryption(image, early, resident_pages)
    warnings = (*_warnings(image.program.elf, encryption), *_lookup_warnings(image, early))
    reasons = (_PAGING,) if resident_pages else ()
    return replace(
        policy,
        encryption=encryption,
        warnings=(*policy.warnings, *warnings),
        tracer_reasons=(*policy.tracer_reasons, *reasons),
        tracer_reasons_beside_kernel=(*policy.tracer_reasons_beside_kernel, *reasons),
    )
