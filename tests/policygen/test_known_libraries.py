import re
from pathlib import Path

import pytest

from policygen.data_objects import DataObjects
from policygen.elf.debug_file import debug_file_of
from policygen.elf.file import read_elf
from policygen.elf.frames import read_frames
from policygen.elf.linkage import read_linkage
from policygen.partition import Partition

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")


@pytest.fixture
def debug_symbols(lab):
    if not (symbols := debug_file_of(read_elf(LIBC))):
        pytest.skip("needs libc6-dbg")
    listed = re.findall(r"^(\w+) (\w+) \w (\S+)", lab.check("nm", "-S", symbols), re.M)
    return [(range(int(at, 16), int(at, 16) + int(size, 16)), name) for at, size, name in listed]


def test_no_cut_in_glibcs_data_goes_through_an_object(debug_symbols):
    elf = read_elf(LIBC)
    data = DataObjects(elf, read_linkage(elf), Partition(elf, read_frames(elf), set()), cuts=True)
    parts = {name: set(map(data.holding, extent[::8])) for extent, name in debug_symbols}
    assert len(set().union(*parts.values())) > 30
    assert [name for name, holders in parts.items() if len(holders) > 1] == []
