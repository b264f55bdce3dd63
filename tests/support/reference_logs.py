"""Real and made-up reference logs, and the plainest way to count their misses."""

import tempfile

from asc.model.reference_log import Traffic, count
from tests.support.requirements import need

LACKEY = ("--tool=lackey", "--trace-mem=yes")
_PREFIXES = {"I": "I  ", "L": " L ", "S": " S ", "M": " M "}


def record(lab, *command):
    lab.check(need("valgrind"), *LACKEY, "--log-file=trace", *command)
    return lab / "trace"


def as_text(references):
    return "".join(f"{_PREFIXES[kind]}{address:08x},{size}\n" for kind, address, size in references)


def parse(path):
    for line in path.read_text().splitlines():
        if not line.startswith("=="):
            address, size = line[3:].split(",")
            yield line[:2].strip(), int(address, 16), int(size)


def count_text(text, geometry=None, paging=None):
    with tempfile.TemporaryFile() as file:
        file.write(text.encode("latin-1"))
        file.seek(0)
        return count(file, geometry, paging)


def blocks(address, size, block_size):
    return range(address // block_size, (address + size - 1) // block_size + 1)


def _least_recently_used(references, block_size, sets, ways):
    dirty_by_set = [{} for _ in range(sets)]
    misses = write_backs = 0
    for kind, address, size in references:
        for block in blocks(address, size, block_size):
            held = dirty_by_set[block % sets]
            misses += block not in held
            held[block] = held.pop(block, False) or kind in "SM"
            if len(held) > ways:
                write_backs += held.pop(next(iter(held)))
    return Traffic(misses, write_backs)


def expected_traffic(references, geometry):
    return {
        "cache": _least_recently_used(references, geometry.line_size, geometry.sets, geometry.ways),
        "scratchpad": _least_recently_used(
            references, geometry.page_size, 1, geometry.scratchpad_pages
        ),
        "memory": _least_recently_used(references, geometry.page_size, 1, geometry.memory_pages),
    }
