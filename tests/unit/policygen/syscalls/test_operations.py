"""The table of operations finds each call's paths, dirfds and addresses."""

import pytest

from policygen.syscalls.operations import NO_ARGUMENT, OPERATIONS, Use
from policygen.syscalls.table import NUMBERS

CASES = {
    "open": [(Use.OPEN, 0, NO_ARGUMENT)],
    "renameat2": [(Use.MOVE_FROM, 1, 0), (Use.MOVE_TO, 3, 2)],
    "symlinkat": [(Use.CREATE, 2, 1)],
    "fchmod": [(Use.CHANGE_OPEN_FILE, 0, NO_ARGUMENT)],
    "sendto": [(Use.ADDRESS, 4, NO_ARGUMENT)],
    "sendmsg": [(Use.MESSAGE, 1, NO_ARGUMENT)],
}


@pytest.mark.parametrize("call", CASES)
def test_operands(call):
    operands = OPERATIONS[NUMBERS[call]].operands
    assert [(operand.use, operand.position, operand.dirfd) for operand in operands] == CASES[call]
