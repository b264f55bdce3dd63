"""ld.so.cache gives each processor the library that glibc's loader would choose."""

import struct

from policygen.elf.arch import PLATFORM
from policygen.elf.ld_cache import LdCache

FROM_HWCAPS = 1 << 62


def write_cache(path, *entries, flags=PLATFORM.LD_CACHE_FLAGS):
    rows, strings, start = b"", b"", 48 + 24 * len(entries)
    for name, library, hwcap in entries:
        at = start + len(strings)
        rows += struct.pack("<iIIIQ", flags, at, at + len(name) + 1, 0, hwcap)
        strings += f"{name}\0{library}\0".encode()
    header = (b"glibc-ld.so.cache1.1" + struct.pack("<I", len(entries))).ljust(48, b"\0")
    path.write_bytes(header + rows + strings)
    return path


def answers(path, name, has_levels=True):
    return {str(file): users for file, users in LdCache(path).answers(name, has_levels, False)}


def test_a_newer_build_goes_only_to_the_processors_that_can_run_it(tmp_path):
    plain, newer = "/lib/liba.so.1", "/lib/glibc-hwcaps/x86-64-v3/liba.so.1"
    path = write_cache(
        tmp_path / "cache", ("liba.so.1", plain, 0), ("liba.so.1", newer, FROM_HWCAPS)
    )
    capable = PLATFORM.from_level(3)
    assert answers(path, "liba.so.1") == {newer: capable, plain: PLATFORM.PROCESSORS - capable}
    assert answers(path, "liba.so.1", has_levels=False) == {plain: PLATFORM.PROCESSORS}


def test_digits_in_a_name_are_compared_as_numbers(tmp_path):
    path = write_cache(tmp_path / "cache", ("liba.so.1", "/lib/liba.so.1", 0))
    assert list(answers(path, "liba.so.01")) == ["/lib/liba.so.1"]
    assert not answers(path, "liba.so.10")


def test_a_foreign_truncated_or_missing_cache_has_no_names(tmp_path):
    entry = ("liba.so.1", "/lib/liba.so.1", 0)
    assert not LdCache(write_cache(tmp_path / "foreign", entry, flags=3)).names()
    path = write_cache(tmp_path / "cache", entry)
    assert LdCache(path).names() == {"liba.so.1"}
    path.write_bytes(path.read_bytes()[:60])
    assert not LdCache(path).names()
    assert not LdCache(tmp_path / "missing").names()
