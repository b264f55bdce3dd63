"""The tables that the analysis finds in glibc by their shape are whole objects."""

import re
from pathlib import Path

import pytest

from policygen.elf.debug_file import debug_file_of
from policygen.elf.file import read_elf
from policygen.elf.frames import read_frames
from policygen.elf.linkage import read_linkage
from policygen.facts.data_objects import DataObjects
from policygen.facts.partition import Partition

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")


def tables_of(path):
    elf = read_elf(path)
    return DataObjects(elf, read_linkage(elf), Partition(elf, read_frames(elf), set()), cuts=True)


def objects_in(lab, path):
    listed = re.findall(r"^(\w+) (\w+) [bBdD] (\S+)", lab.check("nm", "-S", path), re.M)
    return [(range(int(at, 16), int(at, 16) + int(size, 16)), name) for at, size, name in listed]


def test_glibcs_tables_agree_with_its_debug_symbols(lab):
    if not (symbols := debug_file_of(read_elf(LIBC))):
        pytest.skip("needs libc6-dbg")
    data, objects = tables_of(LIBC), objects_in(lab, symbols)
    holders = [(set(map(data.holding, extent[::8])), name) for extent, name in objects]
    assert [name for own, name in holders if len(own) > 1] == []
    for table in ("tryfunc", "argp_default_argp", "svcudp_op"):
        [(extent, name)] = [item for item in objects if item[1].partition(".")[0] == table]
        assert [other for own, other in holders if extent.start in own] == [name]


@pytest.mark.parametrize("alignment", [16, 32])
def test_only_whole_tables_are_cut_out_of_an_unfamiliar_glibc(lab, alignment):
    source = f"""
    #define TABLE static const __attribute__((aligned({alignment})))
    typedef void (*step)(void);
    static void one(void) {{}}
    TABLE struct {{ const char *name; long level; }} levels[] = {{{{"a", 1}}, {{"b", 2}}}};
    TABLE step whole[] = {{one, one, one}};
    TABLE struct {{ const char *name; step steps[3]; }} named = {{"a", {{one, one, one}}}};
    TABLE struct {{ long sizes[2]; step steps[3]; }} sized = {{{{1, 2}}, {{one, one, one}}}};
    TABLE struct {{ const char *name; step steps[4]; }} inner = {{"a", {{one, one, one, one}}}};
    const void *volatile seen;
    void name_them(void) {{
        seen = levels, seen = whole, seen = &named, seen = &sized, seen = &inner;
        seen = named.steps, seen = sized.steps, seen = inner.steps + 1;
    }}
    """
    flags = ("-Wl,-soname,libc.so.6", "-fno-toplevel-reorder", "-O0")
    library = lab.library("libc.so.6", source, *flags)
    data = tables_of(library)
    extents = {name: extent for extent, name in objects_in(lab, library)}
    holders = {name: set(map(data.holding, extent[::8])) for name, extent in extents.items()}
    assert holders["whole"] == {extents["whole"].start}
    assert holders["levels"] == holders["named"] == holders["sized"] == holders["inner"] == {None}
