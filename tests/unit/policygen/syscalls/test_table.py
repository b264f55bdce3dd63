"""The system call table matches the kernel's."""

import re

from policygen.syscalls.table import NUMBERS


def test_the_table_agrees_with_the_kernels_header(lab):
    macros = lab.check("gcc", "-E", "-dM", "-", input="#include <asm/unistd_64.h>")
    header = {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", macros)}
    newest = max(NUMBERS.values())
    assert {name: n for name, n in header.items() if n <= newest}.items() <= NUMBERS.items()
    assert len(header) > 300
