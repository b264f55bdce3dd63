"""Encrypts programs, and looks for their plain code in files and processes."""

import contextlib
import os
from pathlib import Path

from policygen.elf.extents import pages_of
from policygen.elf.file import PAGE_SIZE, read_elf
from tests.support.paths import ASC
from tests.support.processes import mappings
from tests.support.results import policy_of

WIDE = Path(__file__).with_name("wide.c")
RUN = 32
# gcc 14 aligns code with more than RUN bytes of long NOPs, in asc's runtime as in any program.
_NOP_BYTES = set(bytes.fromhex("00 0f 1f 2e 40 44 66 80 84 90"))


def encrypt(lab, program, *options, limit=None, name=None):
    output = lab / (name or f"{program.name}.{limit or 'whole'}")
    output.parent.mkdir(exist_ok=True)
    paging = ("--resident-pages", str(limit)) if limit else ()
    lab.check(ASC, "install", "--encrypt", *paging, *options, "-o", output, program)
    return output


def clear_pages(encrypted, kind="clear_code"):
    return {int(page, 16) for page in policy_of(encrypted)["encryption"][kind]["pages"]}


def runs_in(content):
    return {content[at : at + RUN] for at in range(len(content) - RUN + 1)}


def _is_padding(run):
    return len(set(run)) <= 2 or set(run) <= _NOP_BYTES


def leaked_pages(original, content, extents=None):
    """Returns the original's pages that share a run of bytes with `content`, apart from padding."""
    elf, runs = read_elf(original), runs_in(content)
    return {
        address // PAGE_SIZE * PAGE_SIZE
        for extent in extents or elf.code_ranges
        for address in extent[: -RUN + 1]
        if (run := elf.read(address, RUN)) in runs and not _is_padding(run)
    }


def page_mappings(pid):
    return [(part.extent, part.fields) for part in mappings(pid) if "asc-pages" in part.name]


def plain_pages(original, *pids):
    """Returns the original's code pages of which any of these processes has a copy anywhere."""
    elf = read_elf(original)
    code = {
        elf.data[offset : offset + PAGE_SIZE]: page
        for page in pages_of(elf.code_ranges)
        for offset in [elf.offset_of(page)]
    }
    found = set()
    for pid in pids:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for page in pages_of(m.extent for m in mappings(pid) if m.extent.stop < 1 << 63):
                with contextlib.suppress(OSError):
                    found.add(code.get(os.pread(memory.fileno(), PAGE_SIZE, page)))
    return found - {None}


def decryption_helper_of(pid):
    """Returns the pid of the decryption helper, which maps the same memory file."""

    def memory_files(process):
        lines = (process / "maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "asc-pages" in line}

    own = memory_files(Path(f"/proc/{pid}"))
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "asc-tracer\n" and own & memory_files(process):
                return int(process.name)
    raise AssertionError("there is no decryption helper")
