"""Operations on sets of addresses that are kept as lists of ranges."""

from collections.abc import Iterable

from policygen.elf.file import PAGE_SIZE


def merged(extents: Iterable[range]) -> list[range]:
    """Returns the ranges in order, with those that touch or overlap joined into one."""
    result: list[range] = []
    for extent in sorted(filter(None, extents), key=lambda extent: extent.start):
        if result and extent.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, extent.stop))
        else:
            result.append(extent)
    return result


def without(extents: Iterable[range], holes: Iterable[range]) -> list[range]:
    """Returns the parts of `extents` that no hole covers."""
    result, gaps = [], merged(holes)
    for extent in merged(extents):
        start = extent.start
        for gap in (gap for gap in gaps if gap.start < extent.stop and gap.stop > extent.start):
            result.append(range(start, gap.start))
            start = gap.stop
        result.append(range(start, extent.stop))
    return list(filter(None, result))


def size_of(extents: Iterable[range]) -> int:
    return sum(map(len, extents))


def pages_of(extents: Iterable[range]) -> set[int]:
    """Returns the address of each page that the ranges overlap."""
    return {
        page
        for extent in filter(None, extents)
        for page in range(extent.start // PAGE_SIZE * PAGE_SIZE, extent.stop, PAGE_SIZE)
    }
