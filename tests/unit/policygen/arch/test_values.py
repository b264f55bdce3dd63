"""Arithmetic on the abstract values of the data flow analysis."""

from policygen.arch.values import (
    UNKNOWN,
    Incoming,
    Pointer,
    Step,
    apply_steps,
    constants,
    exactly,
    low_bytes,
    signed,
)

ARGUMENT = Incoming(0x1000, 7)


def test_steps_wrap_at_their_size_and_extend_the_sign():
    assert Step("+", 2, 1)(0x1FF) == 1
    assert Step("-", 1, 4)(0) == 0xFFFFFFFF
    assert Step("extend", 1, 8)(0x80) == 2**64 - 128
    assert (signed(0x7F, 1), signed(0x80, 1)) == (127, -128)


def test_an_argument_remembers_its_steps_until_its_value_is_known():
    (result,) = apply_steps([Step("|", 8, 4), Step("<<", 1, 4)], exactly(ARGUMENT))
    assert (result.given(1), result.original) == (18, ARGUMENT)


def test_too_many_steps_give_an_unknown_value_but_truncations_do_not_add_up():
    assert apply_steps([Step("+", 1, 8)] * 5, exactly(ARGUMENT)) == UNKNOWN
    (result,) = apply_steps([low_bytes(4)] * 9, exactly(ARGUMENT))
    assert result.steps == (low_bytes(4),)


def test_only_a_narrow_mask_turns_an_unknown_value_into_numbers():
    assert apply_steps([Step("&", 0b101, 4)], UNKNOWN) == {0, 1, 4, 5}
    assert apply_steps([Step("&", 0b1111, 4)], UNKNOWN) == UNKNOWN


def test_one_possibility_that_is_no_number_leaves_no_constants():
    assert constants({1, 2}) == {1, 2}
    for other in (None, ARGUMENT, Pointer(0x2000)):
        assert constants({1, other}) is None
    assert constants(set()) is None
