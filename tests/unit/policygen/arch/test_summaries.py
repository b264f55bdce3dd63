"""Which effects of a function remain once an argument's values are known."""

import pytest

from policygen.arch.summaries import Branching
from policygen.arch.values import Incoming

ARGUMENT = Incoming(0, 7)
JUMP, FIRST_CALL, SECOND_CALL, OUTSIDE = 0, 10, 20, 99


class Jump:
    def destination(self, argument):
        return {1: FIRST_CALL, 2: SECOND_CALL, 3: OUTSIDE}.get(argument)


@pytest.mark.parametrize(
    ("values", "unreached"),
    [
        ([1], {JUMP, SECOND_CALL}),
        ([1, 2], {JUMP}),
        ([3], {FIRST_CALL, SECOND_CALL}),
        ([1, 4], set()),
    ],
    ids=["one branch", "both branches", "a tail call", "an unknown destination"],
)
def test_unreached_effects(values, unreached):
    successors = {JUMP: [FIRST_CALL, SECOND_CALL], FIRST_CALL: [], SECOND_CALL: []}
    branching = Branching(
        frozenset([JUMP]), successors, frozenset(successors), {ARGUMENT: {JUMP: Jump()}}
    )
    assert branching.unreached(ARGUMENT, values) == unreached
