"""Describes a program's encryption for `asc show` and `asc-install`."""

import textwrap
from collections.abc import Iterator
from typing import Any

from policygen.elf.extents import pages_of, size_of
from policygen.phrases import counted
from policygen.policy.encryption import Encryption, Extent


def _clear(extents: tuple[Extent, ...]) -> dict[str, Any]:
    ranges = [range(*extent) for extent in extents]
    return {
        "bytes": size_of(ranges),
        "pages": [hex(page) for page in sorted(pages_of(ranges))],
        "ranges": [[hex(start), hex(end)] for start, end in extents],
    }


def describe(encryption: Encryption) -> dict[str, Any]:
    return {
        "resident_pages": encryption.resident_pages or None,
        "code_pages": encryption.code_pages,
        "mixed_pages": encryption.mixed_pages,
        "data_pages": encryption.data_pages,
        "clear_code": _clear(encryption.clear_code),
        "clear_data": _clear(encryption.clear_data),
    }


def headline(report: dict[str, Any]) -> str:
    limit = report["resident_pages"]
    return (
        f"encrypted: {counted(report['code_pages'], 'page')} of code and {report['data_pages']} of "
        f"read-only data" + (f"; at most {limit} code pages are plain at once" if limit else "")
    )


def lines(report: dict[str, Any]) -> Iterator[str]:
    yield headline(report)
    for kind, clear in (("code", report["clear_code"]), ("read-only data", report["clear_data"])):
        text = f"{kind} in the clear, for use before admission: " + (
            f"{counted(clear['bytes'], 'byte')} in the pages at {' '.join(clear['pages'])}"
            if clear["bytes"]
            else "none"
        )
        yield from textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="    ")
