import re
from pathlib import Path

import pytest

from policygen.cache import FactCache
from policygen.elf.file import read_elf
from policygen.elf.linkage import read_linkage
from policygen.x86_64.references import collect_references, decode

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")


def test_glibcs_tables_against_its_debug_symbols(lab):
    """Whoever names any part of an object can reach every function that the object points to."""
    build = re.search(r"Build ID: (\w\w)(\w+)", lab.check("readelf", "-n", LIBC))
    symbols = Path(f"/usr/lib/debug/.build-id/{build[1]}/{build[2]}.debug")
    if not symbols.exists():
        pytest.skip("needs libc6-dbg")
    lab.store.prepare()
    elf = read_elf(LIBC)
    facts, pointers = FactCache(lab.store.facts).facts_of(elf), read_linkage(elf).pointers

    objects = []
    for start, size in re.findall(r"^(\w+) (\w+) [bB] ", lab.check("nm", "-S", symbols), re.M):
        extent = range(int(start, 16), int(start, 16) + int(size, 16))
        targets = {pointers.get(word) for word in extent[::8]} - facts.roots
        if pruned := {t for t in targets if isinstance(t, int) and facts.function_at(t)}:
            objects.append((extent, pruned))
    assert len(objects) > 10

    for function in facts.functions:
        named = collect_references(decode(elf, function.start, function.end), elf).pointers
        for extent, pruned in objects:
            if any(address in extent for address in named):
                assert pruned <= function.takes, hex(extent.start)
    for extent, _ in objects:
        assert not any(target in extent for target in pointers.values() if isinstance(target, int))
